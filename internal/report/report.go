// Package report turns request logs, or the history of engines' metrics, into tables, JSON and a page of evidence.
package report

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/fleet"
	"github.com/tokenpace/tokenpace/internal/profile"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/verdict"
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

	// Prometheus is where the history came from; empty for logs. It holds no single
	// requests, so the percentiles of a history are those of means over scrape intervals.
	Prometheus string             `json:"prometheus,omitempty"`
	Input      requestlog.Summary `json:"input"`
	Warnings   []string           `json:"warnings,omitempty"`
	// By is what the groups are split by, besides model and upstream.
	By string `json:"by,omitempty"`

	Findings  []Finding          `json:"findings"`
	Incidents []episode.Incident `json:"incidents"`
	fleet.Outlook
	Groups      []*Group     `json:"groups"`
	Comparisons []Comparison `json:"comparisons,omitempty"`
	Servers     []*Server    `json:"servers"`
	Episodes    []Episode    `json:"episodes"`
	// Stallers are the requests that stalled others most.
	Stallers stallers `json:"stalled_others_most,omitempty"`

	zone   *time.Location
	limits verdict.Limits
	step   time.Duration // of each group's timeline
	// pools has all the replicas of each model together, where they are too many to show apart; else nil.
	pools []*Group
	// byAsked says that the comparisons were asked for.
	byAsked bool
	// severalInstances says that an upstream was seen from more than one.
	severalInstances bool
}

// Key names a group. Probes are never mixed with users' requests.
type Key struct {
	Model    string `json:"model"`
	Upstream string `json:"upstream"`
	Probe    bool   `json:"probe"`
	// At most one of these is set: the one that Report.By names.
	Instance   string `json:"instance,omitempty"`
	BaselineID string `json:"baseline_id,omitempty"`
	Label      string `json:"label,omitempty"`
}

// Group is one model on one upstream, or one part of that. Its percentiles are those of ok requests.
type Group struct {
	Key
	// Interval runs from its first request to its last.
	Interval
	Requests int64                     `json:"requests"`
	Outcomes map[request.Outcome]int64 `json:"outcomes"`
	Failures []episode.Failure         `json:"failures,omitempty"`
	// Shed counts the requests that the sidecar refused. They are errors, but no failures of the server.
	Shed    int64   `json:"shed_requests,omitempty"`
	Goodput Goodput `json:"goodput"`
	Load    *Load   `json:"load,omitempty"`
	// Stability is the median TPOT of the slowest hour of the day over that of the fastest.
	Stability *float64 `json:"stability_ratio,omitempty"`
	// Steadiness is the same over the hours as they happened: the slowest 24th of them over the fastest.
	Steadiness *float64 `json:"steadiness_ratio,omitempty"`

	TTFT      *stat.Spread `json:"ttft_seconds,omitempty"`
	Transit   *stat.Spread `json:"transit_seconds,omitempty"`
	ModelLoad *stat.Spread `json:"model_load_seconds,omitempty"`
	Queue     *stat.Spread `json:"queue_seconds,omitempty"`
	Prefill   *stat.Spread `json:"prefill_seconds,omitempty"`
	Held      *stat.Spread `json:"held_seconds,omitempty"`
	Decode    *stat.Spread `json:"decode_seconds,omitempty"`
	Duration  *stat.Spread `json:"duration_seconds,omitempty"`
	TPOT      *stat.Spread `json:"tpot_seconds,omitempty"`
	// Speed is 1 ÷ TPOT at each percentile, so that p99 is the slow end here too.
	Speed *stat.Spread `json:"output_tokens_per_second,omitempty"`
	// ITLWithFirstToken is (TTFT + decode) ÷ output tokens.
	ITLWithFirstToken *stat.Spread `json:"itl_with_first_token_seconds,omitempty"`
	OutputTokens      *stat.Spread `json:"output_tokens,omitempty"`
	InputTokens       *stat.Spread `json:"input_tokens,omitempty"`
	// PhaseSources, TokenSources and TPOTSources count ok requests by where those figures came from.
	PhaseSources map[string]int64 `json:"phase_sources"`
	TokenSources map[string]int64 `json:"token_sources"`
	TPOTSources  map[string]int64 `json:"tpot_sources"`

	Hours    []Hour   `json:"hours"`
	Slow     Slow     `json:"slow_minutes"`
	Coverage Coverage `json:"coverage"`
	// The ok requests with the highest TPOT and TTFT.
	SlowestTPOT []Example `json:"slowest_by_tpot"`
	SlowestTTFT []Example `json:"slowest_by_ttft"`

	pooled bool
	// place is as in count.
	place int64
	// shares says that it has a server in common with another part, so that its profile is not its own.
	profile profile.Profile
	shares  bool
	// refusals counts the rejected requests by their status.
	refusals map[int]int64
	timeline []period
	spacing  *stat.Spread  // between starts, in seconds
	gap      time.Duration // the shortest silence that is a gap in coverage
	covered  float64       // seconds outside the gaps
}

// Load is what a group's requests asked of the server, failed ones included.
type Load struct {
	// Seconds is their time in flight, added up.
	Seconds      float64 `json:"in_flight_seconds"`
	InputTokens  int64   `json:"input_tokens"`
	OutputTokens int64   `json:"output_tokens"`
	// Share is the part of Seconds among the groups that it is compared with.
	Share *float64 `json:"share,omitempty"`
}

// Comparison holds one part of a group against another: at equal load, and as they ran. Differences are those of medians, in seconds.
type Comparison struct {
	Key
	Reference Key `json:"reference"`
	profile.Comparison
	TPOT     *stat.Difference `json:"tpot_seconds,omitempty"`
	TTFT     *stat.Difference `json:"ttft_seconds,omitempty"`
	Duration *stat.Difference `json:"duration_seconds,omitempty"`

	part, reference *Group
}

// The values of Server.Method.
const (
	// ByDetector is the sidecar's own detector, run over the log or the history.
	ByDetector = "detector"
	// ByHindsight compares requests that ran one at a time with all the others.
	ByHindsight = "hindsight"
)

// Server is what was made of one model at one origin.
type Server struct {
	requestlog.Origin
	Model string `json:"model"`
	// Engine and Note are those of a history.
	Engine string `json:"engine,omitempty"`
	Note   string `json:"note,omitempty"`
	Method string `json:"method"`
	// Window is the detector's, in seconds.
	Window float64 `json:"window_seconds,omitempty"`
	// NotJudged says why nothing is known of slowdowns.
	NotJudged string `json:"not_judged,omitempty"`
	// UsualPace is the promised one, if that is given.
	UsualPace *float64 `json:"usual_pace_seconds,omitempty"`

	Capacity *float64      `json:"capacity_streams,omitempty"`
	Limit    verdict.Limit `json:"capacity_limit,omitempty"`
	Carried  *float64      `json:"carried_streams,omitempty"`
	// Utilization is the mean of requests in flight in the busiest hour, over Capacity.
	Utilization *float64 `json:"utilization_ratio,omitempty"`

	capacity string // in words
	account  account
	requests int64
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
	Hour     int          `json:"hour"`
	Requests int64        `json:"requests"`
	TTFT     *stat.Spread `json:"ttft_seconds,omitempty"`
	TPOT     *stat.Spread `json:"tpot_seconds,omitempty"`
	Duration *stat.Spread `json:"duration_seconds,omitempty"`
	Failed   int64        `json:"failed"`
	Goodput  Goodput      `json:"goodput"`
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

// Episode is an episode with what only a report knows of it.
type Episode struct {
	episode.Episode
	BaselineID string `json:"baseline_id,omitempty"`
	// DriftRatio is the typical pace over the usual one at the usual load.
	DriftRatio *float64 `json:"drift_ratio,omitempty"`
	// Labels has the values of the label that the report is split by, those with the most load first.
	Labels []LabelShare `json:"labels,omitempty"`
}

// LabelShare is the part that the requests with one value of a label had in an episode.
type LabelShare struct {
	Label string `json:"label"`
	// Share is their part of the time that requests were in flight.
	Share    float64 `json:"load_share"`
	Requests int64   `json:"requests"`
	Hurt     int64   `json:"hurt_requests"`
}

// modelAt is one model at one origin.
type modelAt struct {
	requestlog.Origin
	model string
}

func (s *Server) at() modelAt { return modelAt{s.Origin, s.Model} }

func (e *Episode) at() modelAt {
	return modelAt{requestlog.Origin{Instance: e.Instance, Upstream: e.Upstream, BaselineID: e.BaselineID}, e.Model}
}

// holds says whether a group has, or may have, requests of a model at an origin.
func (k Key) holds(at modelAt) bool {
	return k.Model == at.model && k.Upstream == at.Upstream &&
		(k.Instance == "" || k.Instance == at.Instance) && (k.BaselineID == "" || k.BaselineID == at.BaselineID)
}
