package sidecar

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestTheEnginesHealthFollowsWhetherItCanBeReached(t *testing.T) {
	withRig(t, usual(), nil, func(t *testing.T, r *rig) {
		want := func(status int, when string) {
			t.Helper()
			if got := r.get("/healthz/engine").Code; got != status {
				t.Errorf("%s: %d", when, got)
			}
		}
		want(http.StatusOK, "before any request")
		r.Board.UpstreamFailed(time.Now(), false, "reset")
		want(http.StatusOK, "after one broken connection")
		r.Board.UpstreamFailed(time.Now(), true, "refused")
		want(http.StatusServiceUnavailable, "after a refused connection")
		time.Sleep(31 * time.Second)
		want(http.StatusOK, "after a pause")
		r.Board.UpstreamFailed(time.Now(), true, "refused")
		time.Sleep(time.Second)
		r.post(chatPath, chat("m"))
		want(http.StatusOK, "after an answer")
	})
}

func TestAServerThatFlushesOnATimerWithNoUsageIsNotHealthy(t *testing.T) {
	for _, text := range []string{`" one two"`, `" one two three"`} {
		flushing := func(w http.ResponseWriter, req *http.Request) {
			for i := 0; i < 20 && pause(req, 100*time.Millisecond); i++ {
				send(w, strings.Replace(token, `"a"`, text, 1))
			}
			send(w, finished+terminator)
		}
		withRig(t, flushing, nil, func(t *testing.T, r *rig) {
			for range 200 {
				r.post(chatPath, chat("m"))
			}
			got := r.pipeline.Status()[0]
			if got.State != verdict.Learning || got.Pace != nil || !strings.Contains(r.get("/api/v1/status").Body.String(), "--inject-usage") {
				t.Errorf("%s: %+v", text, got)
			}
		})
	}
}
