// Package report turns request logs into tables, JSON and a page of evidence.
package report

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/logfile"
	"github.com/tokenpace/tokenpace/internal/record"
)

// Report is the output of `tokenpace report --json`. A nil field was not observed.
type Report struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	TimeZone string    `json:"time_zone"`
	// The objectives for goodput, and the pace that slow minutes are held to.
	TTFTObjective float64 `json:"slo_ttft_seconds"`
	TPOTObjective float64 `json:"slo_tpot_seconds"`
	PromisedPace  float64 `json:"promised_pace_seconds"`

	Input    logfile.Summary `json:"input"`
	Groups   []*Group        `json:"groups"`
	Episodes []Episode       `json:"episodes"`

	step time.Duration // of each group's timeline
}

// Key names a group. Probes are never mixed with users' requests.
type Key struct {
	Model    string `json:"model"`
	Upstream string `json:"upstream"`
	Probe    bool   `json:"probe"`
}

// Group is one model on one upstream. Its percentiles are those of ok requests.
type Group struct {
	Key
	Requests int64                    `json:"requests"`
	Outcomes map[record.Outcome]int64 `json:"outcomes"`
	Goodput  Goodput                  `json:"goodput"`

	TTFT      *Spread `json:"ttft_seconds,omitempty"`
	Transit   *Spread `json:"transit_seconds,omitempty"`
	ModelLoad *Spread `json:"model_load_seconds,omitempty"`
	Queue     *Spread `json:"queue_seconds,omitempty"`
	Prefill   *Spread `json:"prefill_seconds,omitempty"`
	Decode    *Spread `json:"decode_seconds,omitempty"`
	Duration  *Spread `json:"duration_seconds,omitempty"`
	TPOT      *Spread `json:"tpot_seconds,omitempty"`
	// Speed is 1 ÷ TPOT at each percentile, so that p99 is the slow end here too.
	Speed *Spread `json:"output_tokens_per_second,omitempty"`
	// ITLWithFirstToken is (TTFT + decode) ÷ output tokens.
	ITLWithFirstToken *Spread `json:"itl_with_first_token_seconds,omitempty"`
	OutputTokens      *Spread `json:"output_tokens,omitempty"`
	// PhaseSources and TokenSources count ok requests by where those figures came from.
	PhaseSources map[string]int64 `json:"phase_sources"`
	TokenSources map[string]int64 `json:"token_sources"`

	Hours    []Hour   `json:"hours"`
	Slow     Slow     `json:"slow_minutes"`
	Coverage Coverage `json:"coverage"`
	// The ok requests with the highest TPOT and TTFT.
	SlowestTPOT []Example `json:"slowest_by_tpot"`
	SlowestTTFT []Example `json:"slowest_by_ttft"`

	timeline []period
}

// Goodput counts the requests that met both objectives.
type Goodput struct {
	Counted   int64    `json:"counted"`
	Good      int64    `json:"good"`
	Ratio     *float64 `json:"ratio,omitempty"`
	PerSecond *float64 `json:"requests_per_second,omitempty"`
}

// Hour is one hour of the day, over all days.
type Hour struct {
	Hour     int     `json:"hour"`
	Requests int64   `json:"requests"`
	TTFT     *Spread `json:"ttft_seconds,omitempty"`
	TPOT     *Spread `json:"tpot_seconds,omitempty"`
	Goodput  Goodput `json:"goodput"`
}

// Slow counts the minutes whose requests decoded more slowly than promised.
type Slow struct {
	Measured int64 `json:"measured"`
	Slower   int64 `json:"slower"`
	// Longest are the longest runs of such minutes, in order of time.
	Longest []Stretch `json:"longest"`
}

// Stretch is a run of slow minutes.
type Stretch struct {
	Interval
	Minutes  int64   `json:"minutes"`
	Requests int64   `json:"requests"`
	Pace     float64 `json:"pace_seconds"`
	Example  Example `json:"example"`
}

// Coverage tells when nothing was measured.
type Coverage struct {
	Gaps       int64      `json:"gaps"`
	GapSeconds float64    `json:"gap_seconds"`
	Longest    []Interval `json:"longest"`
}

// Interval is a stretch of time.
type Interval struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Length is how long the interval lasts.
func (i Interval) Length() time.Duration { return i.To.Sub(i.From) }

// Example is a request to quote to a provider.
type Example struct {
	Start     time.Time `json:"start"`
	RequestID string    `json:"request_id,omitempty"`
	TTFT      *float64  `json:"ttft_seconds,omitempty"`
	TPOT      *float64  `json:"tpot_seconds,omitempty"`
}

// Episode is a time in which the detector found a model overbooked. Its ratios are those at its start.
type Episode struct {
	Interval
	logfile.Origin
	Model string      `json:"model"`
	State drift.State `json:"state"`
	// Ongoing says that the log ends before the episode does.
	Ongoing          bool     `json:"ongoing"`
	DriftRatio       *float64 `json:"drift_ratio,omitempty"`
	UnexplainedRatio *float64 `json:"unexplained_ratio,omitempty"`
	Evidence         string   `json:"evidence"`
}
