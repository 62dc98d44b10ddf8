package request

import "net/http"

// Values of Record.ProxyError.
const (
	ProxyUnreachable = "unreachable"
	ProxyNoReply     = "no_reply"
	ProxyOverloaded  = "overloaded"
)

// Failure is the way in which a server failed a request.
type Failure string

// The kinds of failure.
const (
	NoFailure Failure = ""
	// FailureThrottled is a 429.
	FailureThrottled Failure = "throttled"
	// FailureUnreachable is no answer at all.
	FailureUnreachable Failure = "unreachable"
	// FailureServerError is a 5xx, or an error inside a 200.
	FailureServerError Failure = "server_error"
	// FailureInterrupted is a reply that stopped with no finish signal.
	FailureInterrupted Failure = "interrupted"
)

// Failure says how the server failed the request, if it did. A rejected or
// cancelled request is the client's doing, and a shed one the sidecar's.
func (r *Record) Failure() Failure {
	switch {
	case r.Outcome == Throttled:
		return FailureThrottled
	case r.Outcome == Interrupted:
		return FailureInterrupted
	case r.Outcome != Error || r.Shed():
		return NoFailure
	case r.ProxyError != "":
		return FailureUnreachable
	}
	return FailureServerError
}

// Failed says whether the server failed the request.
func (r *Record) Failed() bool { return r.Failure() != NoFailure }

// Denied says whether the server refused the request's key, account or model, which it may do for every client at once.
func (r *Record) Denied() bool {
	return r.Outcome == Rejected && r.Status >= http.StatusUnauthorized && r.Status <= http.StatusNotFound
}

// Shed says whether the sidecar refused the request, so that the server never saw it.
func (r *Record) Shed() bool { return r.ProxyError == ProxyOverloaded }

// NameProbeTimeout makes a failure of a cancelled probe that had run past its objectives. A
// probe has no reader who could leave, and some logs hold its timeout under that outcome.
func (r *Record) NameProbeTimeout(objective Objective) {
	allowed := objective.TTFT.Seconds() + float64(Value(r.OutputTokens))*objective.TPOT.Seconds()
	switch {
	case !r.Probe || r.Outcome != Cancelled || r.Duration <= allowed:
	case r.TTFT != nil:
		r.Outcome = Interrupted
	default:
		r.Outcome, r.Status, r.ProxyError = Error, 0, ProxyNoReply
	}
}
