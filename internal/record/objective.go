package record

import "time"

// Objective is the service level that a request is held to. Both limits are inclusive.
type Objective struct {
	TTFT time.Duration
	TPOT time.Duration
}

// Judge says whether a request counts towards goodput and, if so, whether it was good.
// Probes, rejected requests and clients that left before the server was late do not count.
func (o Objective) Judge(r *Record) (counted, good bool) {
	if r.Probe {
		return false, false
	}
	switch r.Outcome {
	case OK:
		if r.TimingDisturbed && r.TTFT == nil {
			return false, false
		}
		return true, o.met(r)
	case Rejected:
		return false, false
	case Cancelled:
		if r.TTFT != nil {
			return true, o.met(r)
		}
		return !r.TimingDisturbed && Span(r.Duration) > o.TTFT, false
	default:
		return true, false
	}
}

func (o Objective) met(r *Record) bool {
	if r.TTFT != nil {
		return Span(*r.TTFT) <= o.TTFT && Span(Value(r.TPOT)) <= o.TPOT
	}
	// With no first token to time, allow what a stream at both limits would take.
	if r.OutputTokens == nil && r.Operation != Embeddings {
		return true
	}
	laterTokens := max(Value(r.OutputTokens)-1, 0)
	return r.Duration <= o.TTFT.Seconds()+float64(laterTokens)*o.TPOT.Seconds()
}
