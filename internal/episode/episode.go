// Package episode joins findings into episodes, and words both: once, for the
// log, the status page, the report and the webhook.
package episode

import (
	"cmp"
	"time"

	"github.com/tokenpace/tokenpace/internal/verdict"
	"github.com/tokenpace/tokenpace/internal/verdict/hindsight"
)

// Source is what the findings rest on. It decides what a cause can mean, and so the move.
type Source int

// The sources.
const (
	// Traffic is the operator's own requests, through the proxy or from its log.
	Traffic Source = iota
	// Probes are requests sent only to measure, most often to a provider.
	Probes
	// Engine is an engine's own metrics, which count every tenant that it serves.
	Engine
	// anyone is no source, but a reader who may be the server's customer or its provider.
	anyone
)

// IsTrouble says whether time in a state is an episode.
func IsTrouble(state verdict.State) bool {
	return state == verdict.Contended || state == verdict.Saturated || state == verdict.Degraded || state == verdict.Failing
}

// Began is when a finding's state began: for trouble, when its evidence did, as that is where its episode starts.
func Began(f *verdict.Finding) time.Time {
	if IsTrouble(f.State) {
		return cmp.Or(f.Onset, f.Since)
	}
	return f.Since
}

// EndedBy says how an episode ended.
type EndedBy string

// The ways to end. Only the first is good news.
const (
	// Recovery is evidence that the trouble is over.
	Recovery EndedBy = "recovery"
	// Change is another trouble in its place.
	Change EndedBy = "change"
	// Lost means that it can no longer be seen: the traffic, the model or the replica has gone.
	Lost EndedBy = "lost"
)

// Episode is a stretch of time in which one model on one server was contended,
// saturated, degraded or failing. Times are in seconds, paces in seconds a token, and 0
// stands for what is not known.
type Episode struct {
	// From and To are when the evidence began and ended. Each verdict came somewhat later.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Ongoing means that To is only the last look.
	Ongoing bool `json:"ongoing"`
	// EndedBy is empty while it goes on.
	EndedBy EndedBy `json:"ended_by,omitempty"`

	Instance string        `json:"instance,omitempty"`
	Upstream string        `json:"upstream,omitempty"`
	Model    string        `json:"model"`
	State    verdict.State `json:"state"`
	// Cause is the one that held for longest.
	Cause verdict.Cause `json:"cause"`

	// Summary says what happened and Advice what to do. Word fills them in.
	Summary string `json:"summary"`
	Advice  string `json:"advice"`
	// Source is as Word was last told.
	Source Source `json:"-"`
	// Recalled is the Story of an episode that was stored, and so lacks some of the facts behind it.
	Recalled string `json:"-"`
	// Replicas is above 1 where it stands for an incident on that many.
	Replicas int `json:"-"`

	// Overload is as in a finding.
	Overload verdict.Cause `json:"-"`
	// Work has the means over the time of Cause, where that is a dearer one, or unknown.
	Work *verdict.WorkChange `json:"-"`
	// TTFT and UsualTTFT are from Work.
	TTFT      float64 `json:"ttft_seconds,omitempty"`
	UsualTTFT float64 `json:"usual_ttft_seconds,omitempty"`
	// PaceChange is the mean of the findings', and Baseline the pace that it starts from.
	PaceChange *verdict.PaceChange `json:"pace_change_seconds,omitempty"`
	Baseline   float64             `json:"baseline_seconds,omitempty"`
	// DrivenBy has the names and values of Drivers.
	DrivenBy map[string]string `json:"driven_by,omitempty"`
	Drivers  []verdict.Driver  `json:"-"`
	// Engine and Hardware are as in a finding.
	Engine   string `json:"-"`
	Hardware string `json:"hardware,omitempty"`

	// SlowdownRatio is the median over time of the pace ÷ what Reference gives at the same load.
	// Where there is Work, the load is what has changed: Reference is then the usual pace at the usual load.
	SlowdownRatio float64 `json:"slowdown_ratio,omitempty"`
	PeakRatio     float64 `json:"peak_ratio,omitempty"`
	// Pace ÷ UsualPace is SlowdownRatio.
	Pace      float64           `json:"pace_seconds,omitempty"`
	UsualPace float64           `json:"usual_pace_seconds,omitempty"`
	Reference verdict.Reference `json:"reference,omitempty"`

	// Streams, Queued, Wait and Bypassing are means over time of those of the findings.
	Streams    float64 `json:"streams,omitempty"`
	Queued     float64 `json:"queued_requests,omitempty"`
	PeakQueued float64 `json:"peak_queued_requests,omitempty"`
	Wait       float64 `json:"queue_seconds,omitempty"`
	Bypassing  float64 `json:"bypassing_requests,omitempty"`
	// Silence is the longest time in which no stream got a token.
	Silence    float64 `json:"silence_seconds,omitempty"`
	OtherModel string  `json:"other_model,omitempty"`
	// Partial means that other traffic is known to reach the server, so that no cause is certain.
	Partial bool `json:"partial_visibility,omitempty"`
	// Pooled is as in a finding.
	Pooled bool `json:"-"`

	// Requests counts those that were in flight during the episode and have ended. Hurt is as in IsHurt.
	Requests int64 `json:"requests"`
	Hurt     int64 `json:"hurt_requests"`
	// Failures has the most common first, and Examples the worst.
	Failures []Failure `json:"failures,omitempty"`
	Examples []Example `json:"examples,omitempty"`
}

// Length is how long the episode has lasted.
func (e *Episode) Length() time.Duration { return e.To.Sub(e.From) }

// Failed counts the requests that failed.
func (e *Episode) Failed() (count int64) {
	for _, failure := range e.Failures {
		count += failure.Requests
	}
	return count
}

// In gives the episode with its times in a zone.
func (e Episode) In(zone *time.Location) Episode {
	e.From, e.To = e.From.In(zone), e.To.In(zone)
	e.Examples = append([]Example(nil), e.Examples...)
	for i := range e.Examples {
		e.Examples[i].Start = e.Examples[i].Start.In(zone)
	}
	return e
}

// OfStretch makes an episode of what hindsight found. It lacks its server, its requests and its words.
func OfStretch(model string, s *hindsight.Stretch) Episode {
	e := Episode{
		From: s.From, To: s.To, Ongoing: s.Ongoing, Model: model, State: s.State, Cause: s.Cause,
		Reference: s.Reference, Pace: s.Pace, UsualPace: s.UsualPace, Wait: s.Wait,
	}
	if s.UsualPace > 0 {
		e.SlowdownRatio = s.Pace / s.UsualPace
		e.PeakRatio = s.PeakPace / s.UsualPace
	}
	switch {
	case s.Ongoing:
	case s.Lost:
		e.EndedBy = Lost
	case s.Superseded:
		e.EndedBy = Change
	default:
		e.EndedBy = Recovery
	}
	return e
}
