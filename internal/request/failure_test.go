package request

import "testing"

func TestOnlyTheServersOwnFaultsAreFailures(t *testing.T) {
	for _, c := range []struct {
		outcome    Outcome
		proxyError string
		want       Failure
	}{
		{OK, "", NoFailure},
		{Rejected, "", NoFailure},
		{Cancelled, "", NoFailure},
		{Error, ProxyOverloaded, NoFailure},
		{Error, "", FailureServerError},
		{Error, ProxyUnreachable, FailureUnreachable},
		{Error, ProxyNoReply, FailureUnreachable},
		{Throttled, "", FailureThrottled},
		{Interrupted, "", FailureInterrupted},
	} {
		rec := Record{Outcome: c.outcome, ProxyError: c.proxyError}
		if got := rec.Failure(); got != c.want {
			t.Errorf("%s %q: got %q, want %q", c.outcome, c.proxyError, got, c.want)
		}
	}
}
