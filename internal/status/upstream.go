package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	// forgetAfter ends a failure of only such calls as health checks, whose success is not seen.
	forgetAfter = 30 * time.Second
	// retriedWithin is how soon after a failure streams that still run say nothing of new connections.
	retriedWithin = 3 * time.Second
)

// The kinds of Problem.
const (
	Unreachable = request.ProxyUnreachable
	NoReply     = request.ProxyNoReply
	Silent      = "silent"
)

// Problem says that the upstream gives no answers. It is known at once, before any verdict.
type Problem struct {
	Kind    string    `json:"kind"`
	Since   time.Time `json:"since"`
	Message string    `json:"message"`
	Advice  string    `json:"advice"`
	// Failed counts the calls of a model that have failed or been given up since.
	Failed int64 `json:"failed_requests"`
}

// upstreamWatch knows whether the latest news of the upstream is an answer.
type upstreamWatch struct {
	// The failures since the last answer.
	firstFailure, lastFailure time.Time
	unreachable               bool
	reason                    string
	failures                  int64
	// reconnected means that a connection could be made since, and that no request has ended.
	reconnected bool
	// silence is the detector's; nil unless output is overdue.
	silence *verdict.Silence
}

func (u *upstreamWatch) failed(at time.Time, unreachable bool, reason string) {
	u.firstFailure, u.lastFailure = cmp.Or(u.firstFailure, at), at
	u.unreachable, u.reconnected = unreachable, false
	u.reason = strings.TrimPrefix(reason, "connect: ")
}

func (u *upstreamWatch) addRecord(rec *request.Record) {
	switch {
	case rec.Failure() == request.FailureUnreachable:
		u.failures++
	case rec.Shed() || rec.Outcome == request.Cancelled: // neither says anything of the server
	case rec.Start.After(u.lastFailure):
		u.clearFailures()
		u.reconnected = false
	}
}

// refuses says whether the latest news is that no connection can be made. One that fails in TLS has been made.
func (u *upstreamWatch) refuses() bool {
	return u.down() && u.unreachable && !strings.Contains(u.reason, "TLS") && !strings.Contains(u.reason, "certificate")
}

// down takes one refused connection for proof, but not one that broke: a server may close an idle one at any time.
func (u *upstreamWatch) down() bool {
	const severalReplies = 3
	return !u.firstFailure.IsZero() && (u.unreachable || u.failures >= severalReplies)
}

func (u *upstreamWatch) clearFailures() { u.firstFailure, u.failures = time.Time{}, 0 }

func (u *upstreamWatch) tick(now time.Time, inFlight Activity) {
	quiet := now.Sub(u.lastFailure)
	if inFlight.Decoding > 0 && quiet > retriedWithin || u.failures == 0 && quiet > forgetAfter {
		u.clearFailures()
	}
}

func (u *upstreamWatch) problem(now time.Time, host string) *Problem {
	switch s := u.silence; {
	case s != nil && u.lastFailure.Before(s.Since):
		return &Problem{
			Kind: Silent, Since: s.Since.UTC(), Failed: s.GivenUp,
			Message: fmt.Sprintf("no answer from %s for %s", host, ui.Span(now.Sub(s.Since))),
			Advice:  "It may be loading a model, or stuck. Look in its log, and check that --upstream names the right port.",
		}
	case u.firstFailure.IsZero():
		return nil
	case u.unreachable:
		return &Problem{
			Kind: Unreachable, Since: u.firstFailure.UTC(), Failed: u.failures,
			Message: "cannot reach " + host + ": " + u.reason, Advice: reachAdvice(u.reason),
		}
	}
	return &Problem{
		Kind: NoReply, Since: u.firstFailure.UTC(), Failed: u.failures, Message: "no reply from " + host + ": " + u.reason,
		Advice: "It takes connections and does not answer. " +
			"Look in its log for a crash, and check that --upstream has the right port and scheme.",
	}
}

func reachAdvice(reason string) string {
	has := func(text string) bool { return strings.Contains(reason, text) }
	switch {
	case has("certificate"):
		return "Check the name in --upstream against the certificate, or give its authority with --upstream.ca-file."
	case has("TLS"):
		return "Give --upstream as http://, or turn TLS on in the server."
	case has("lookup"):
		return "Check the host name in --upstream."
	case has("refused"):
		return "Nothing listens there. Start the server, or correct the port in --upstream."
	}
	return "Check that the server is running, that --upstream is right, and that no firewall is in the way."
}
