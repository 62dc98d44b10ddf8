package verdict

import "time"

// State is the verdict on one model.
type State string

// The states.
const (
	Contended State = "contended"
	Saturated State = "saturated"
	Degraded  State = "degraded"
	Failing   State = "failing"
	Idle      State = "idle"
	Learning  State = "learning"
	Healthy   State = "healthy"
)

// States lists every state.
func States() []State {
	return []State{Contended, Saturated, Degraded, Failing, Idle, Learning, Healthy}
}

// Limit is what sets a server's capacity.
type Limit string

// The limits.
const (
	// LimitSlots is a lasting queue that forms at a number of streams.
	LimitSlots Limit = "slots"
	// LimitKVMemory is one that forms when the KV cache is full.
	LimitKVMemory Limit = "kv_memory"
	// LimitThroughput is one that forms with neither at a ceiling, as when prefill takes the engine's time.
	LimitThroughput Limit = "throughput"
	// LimitTPOT is where the pace curve crosses the TPOT objective.
	LimitTPOT Limit = "tpot_objective"
	// LimitStated is the operator's figure.
	LimitStated Limit = "stated"
)

// Change is a change of state or cause, and a line of `replay --verdicts`.
type Change struct {
	Time             time.Time `json:"time"`
	Model            string    `json:"model"`
	Instance         string    `json:"instance,omitempty"`
	State            State     `json:"state"`
	Cause            Cause     `json:"cause,omitempty"`
	DriftRatio       *float64  `json:"drift_ratio,omitempty"`
	UnexplainedRatio *float64  `json:"unexplained_ratio,omitempty"`
	// Evidence is left for whoever words the Finding.
	Evidence string  `json:"evidence"`
	Finding  Finding `json:"-"`
}

// Status is what the detector knows of one model. A nil field is not known.
type Status struct {
	Model string `json:"model"`
	// Instance names the replica, where one process judges several. The detector leaves it empty.
	Instance string    `json:"instance,omitempty"`
	State    State     `json:"state"`
	Cause    Cause     `json:"cause,omitempty"`
	Since    time.Time `json:"since"`
	Finding  Finding   `json:"-"`

	// Paces are in seconds a token.
	Pace         *float64 `json:"pace_seconds,omitempty"`
	ExpectedPace *float64 `json:"expected_pace_seconds,omitempty"`
	Baseline     *float64 `json:"baseline_seconds,omitempty"`
	// PaceChange splits Pace less Baseline.
	PaceChange *PaceChange `json:"pace_change_seconds,omitempty"`

	DriftRatio       *float64 `json:"drift_ratio,omitempty"`
	UnexplainedRatio *float64 `json:"unexplained_ratio,omitempty"`
	// Streams is the recent mean number of requests decoding on the upstream.
	Streams *float64 `json:"streams,omitempty"`
	// QueuePressure is the recent mean number of requests waiting in the queue.
	QueuePressure *float64 `json:"queue_pressure,omitempty"`
	// Headroom is the concurrency at which the curve crosses the TPOT objective.
	Headroom *float64 `json:"headroom_streams,omitempty"`
	// Capacity is the number of streams that the upstream carries within the objectives, and Limit what sets it.
	Capacity *float64 `json:"capacity_streams,omitempty"`
	Limit    Limit    `json:"capacity_limit,omitempty"`
	// Utilization is the recent mean of requests in flight, waiting ones included, over Capacity.
	Utilization *float64 `json:"utilization_ratio,omitempty"`
	// Carried is the most streams that the upstream has carried well for some time.
	Carried *float64 `json:"carried_streams,omitempty"`
	// PeerRatio is the pace over that of other replicas at the same load.
	PeerRatio *float64 `json:"peer_ratio,omitempty"`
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
