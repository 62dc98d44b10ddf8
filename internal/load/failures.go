package load

import "github.com/tokenpace/tokenpace/internal/request"

// Failures counts the requests that the server failed, by the kinds of request.Failure.
type Failures struct{ Throttled, Unreachable, ServerError, Interrupted float64 }

// Count adds one request, unless it did not fail.
func (f *Failures) Count(kind request.Failure) {
	switch kind {
	case request.FailureThrottled:
		f.Throttled++
	case request.FailureUnreachable:
		f.Unreachable++
	case request.FailureServerError:
		f.ServerError++
	case request.FailureInterrupted:
		f.Interrupted++
	case request.NoFailure:
	}
}

// Add adds the counts of other.
func (f *Failures) Add(other Failures) {
	f.Throttled += other.Throttled
	f.Unreachable += other.Unreachable
	f.ServerError += other.ServerError
	f.Interrupted += other.Interrupted
}

// Total counts the failures of every kind.
func (f Failures) Total() float64 { return f.Throttled + f.Unreachable + f.ServerError + f.Interrupted }

// Of counts those of one kind.
func (f Failures) Of(kind request.Failure) float64 {
	switch kind {
	case request.FailureThrottled:
		return f.Throttled
	case request.FailureUnreachable:
		return f.Unreachable
	case request.FailureServerError:
		return f.ServerError
	case request.FailureInterrupted:
		return f.Interrupted
	case request.NoFailure:
	}
	return 0
}

// Commonest is the kind that most of them have.
func (f Failures) Commonest() request.Failure {
	switch max(f.Throttled, f.Unreachable, f.ServerError, f.Interrupted) {
	case f.Unreachable:
		return request.FailureUnreachable
	case f.Throttled:
		return request.FailureThrottled
	case f.ServerError:
		return request.FailureServerError
	}
	return request.FailureInterrupted
}
