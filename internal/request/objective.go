package request

import "time"

// Objective is the service level that a request is held to. Both limits are inclusive.
type Objective struct {
	TTFT time.Duration
	TPOT time.Duration
}

// Judge says whether a request counts towards goodput and, if so, whether it was good.
// Probes, rejected requests and clients that left a server that was on time do not count.
func (o Objective) Judge(r *Record) (counted, good bool) {
	switch {
	case r.Probe || r.Outcome == Rejected:
		return false, false
	case r.Outcome != OK && r.Outcome != Cancelled:
		return true, false
	case r.TimingDisturbed && r.TTFT == nil:
		return false, false
	}
	onTime := o.met(r)
	if r.Outcome == Cancelled {
		return !onTime, false
	}
	// A long reply of unknown length may have been slow, or only long.
	knowable := r.TTFT != nil || r.OutputTokens != nil || !Generates(r.Operation)
	return onTime || knowable, onTime
}

func (o Objective) met(r *Record) bool {
	if r.TTFT != nil {
		return Span(*r.TTFT) <= o.TTFT && Span(Value(r.TPOT)) <= o.TPOT
	}
	// With no first token to time, allow what a stream at both limits would take.
	laterTokens := max(Value(r.OutputTokens)-1, 0)
	return r.Duration <= o.TTFT.Seconds()+float64(laterTokens)*o.TPOT.Seconds()
}
