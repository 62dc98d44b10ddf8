package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

func TestSlowClientIsNotBlamedOnTheServer(t *testing.T) {
	t.Parallel()
	const tokens, nap = 2000, 1500 * time.Millisecond
	// 32 MiB in all, more than the sockets on the way can hold.
	page := harness.Text(strings.Repeat("x", 16*harness.KiB))
	var sent atomic.Int64
	counted := func(x *harness.Exchange) bool {
		sent.Add(1)
		return page(x)
	}
	s := harness.Serve(t, harness.StartUpstream(t, append(slices.Repeat(harness.Script{counted}, tokens), harness.Finish())).URL)
	stream := harness.Chat{}.To(s.URL).Begin(t, 1)
	s.Await(func() error {
		before := sent.Load()
		time.Sleep(nap)
		return harness.Want(sent.Load() == before && before < tokens, "the upstream is not held up: it has sent %d events", sent.Load())
	})
	harness.Check(t, stream.ReadAll())

	r := wantOutcomes(t, s, request.OK)[0]
	wantUsage(t, r, harness.ScriptInputTokens, tokens)
	// There may be a TPOT once the client has caught up, but the nap must be no part of it.
	if !r.TimingDisturbed || request.Value(r.TPOT)*(tokens-1) > r.Duration-nap.Seconds() || request.Value(r.MaxGap) >= nap.Seconds() {
		t.Errorf("timing_disturbed is %v, with a TPOT of %v and a longest gap of %v", r.TimingDisturbed, request.Value(r.TPOT), request.Value(r.MaxGap))
	}
}

// SDKs hang up as soon as they have read [DONE].
func TestLeavingAfterTheTerminatorIsOK(t *testing.T) {
	t.Parallel()
	const tokens, closingEvents = 10, 3
	s := harness.Serve(t, harness.StartUpstream(t, append(harness.Completion(tokens, 0), harness.Hold(nil))).URL)
	harness.Chat{}.To(s.URL).Begin(t, tokens+closingEvents).Close()
	wantUsage(t, wantOutcomes(t, s, request.OK)[0], harness.ScriptInputTokens, tokens)
}

func TestRefusalOvertakesAnUpload(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	}))
	s := harness.Serve(t, upstream.URL)
	if status := readStatus(t, sendRaw(t, s.URL, rawChat(100*harness.MiB)+strings.Repeat(" ", 64*harness.KiB))); status != http.StatusRequestEntityTooLarge {
		t.Errorf("got %d, want the upstream's 413", status)
	}
	wantOutcomes(t, s, request.Rejected)
}

func TestRunningOutOfFileDescriptors(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	s := harness.Serve(t, harness.StartUpstream(t, harness.Script{harness.Tokens(1, 0), harness.Hold(gate), harness.Finish()}).URL)
	open := harness.Chat{}.To(s.URL).Begin(t, 1)
	limit := s.OpenFiles() + 20
	harness.Check(t, unix.Prlimit(s.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(limit), Max: uint64(limit)}, nil))
	var crowd []io.Closer
	for range 2 * limit {
		crowd = append(crowd, sendRaw(t, s.URL, ""))
	}
	s.AwaitOutput("too many open files")

	close(gate)
	harness.Check(t, open.ReadAll())
	for _, conn := range crowd {
		_ = conn.Close()
	}
	s.Await(func() error {
		reply, err := harness.Chat{}.To(s.URL).Do(t.Context())
		if err != nil {
			return err
		}
		return harness.Want(reply.Status == http.StatusOK, "status %d", reply.Status)
	})
}
