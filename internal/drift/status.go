package drift

import "time"

// State is the verdict on one model.
type State string

// The states, in order of precedence.
const (
	Contended State = "contended"
	Saturated State = "saturated"
	Idle      State = "idle"
	Learning  State = "learning"
	Healthy   State = "healthy"
)

// States lists every state.
func States() []State { return []State{Contended, Saturated, Idle, Learning, Healthy} }

// Change is a change of state, and a line of `replay --verdicts`.
type Change struct {
	Time             time.Time `json:"time"`
	Model            string    `json:"model"`
	State            State     `json:"state"`
	DriftRatio       *float64  `json:"drift_ratio,omitempty"`
	UnexplainedRatio *float64  `json:"unexplained_ratio,omitempty"`
	Evidence         string    `json:"evidence"`
}

// Status is what the detector knows of one model. A nil field is not known.
type Status struct {
	Model    string    `json:"model"`
	State    State     `json:"state"`
	Since    time.Time `json:"since"`
	Evidence string    `json:"evidence"`

	// Paces are in seconds a token.
	Pace         *float64 `json:"pace_seconds,omitempty"`
	ExpectedPace *float64 `json:"expected_pace_seconds,omitempty"`
	Baseline     *float64 `json:"baseline_seconds,omitempty"`

	DriftRatio       *float64 `json:"drift_ratio,omitempty"`
	UnexplainedRatio *float64 `json:"unexplained_ratio,omitempty"`
	// Streams is the recent mean number of requests decoding on the upstream.
	Streams *float64 `json:"streams,omitempty"`
	// QueuePressure is the recent mean number of requests waiting in the queue.
	QueuePressure *float64 `json:"queue_pressure,omitempty"`
	// Headroom is the concurrency at which the curve crosses the TPOT objective.
	Headroom *float64 `json:"headroom_streams,omitempty"`
	// Stability is the pace of the slowest hour of the day over that of the fastest.
	Stability *float64 `json:"stability_ratio,omitempty"`
	// Hours is the pace by hour of the day, in UTC.
	Hours [24]*float64 `json:"hourly_pace_seconds"`
	Curve []CurvePoint `json:"curve,omitempty"`

	// DecodeSeconds and DecodeTokens only grow; the ratio of their increases is the pace.
	DecodeSeconds float64 `json:"decode_seconds_total"`
	DecodeTokens  float64 `json:"decode_tokens_total"`
}

// CurvePoint is the pace that the server has shown at one concurrency.
type CurvePoint struct {
	Streams float64 `json:"streams"`
	Pace    float64 `json:"pace_seconds"`
}
