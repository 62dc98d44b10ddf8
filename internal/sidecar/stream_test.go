package sidecar

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/request/measure"
)

func TestStreamsSideBySideAreMeasuredExactly(t *testing.T) {
	const streams = 48
	withRig(t, usual(), nil, func(t *testing.T, r *rig) {
		var clients sync.WaitGroup
		for range streams {
			clients.Go(func() { r.post(chatPath, chat("m")) })
			time.Sleep(100 * time.Microsecond)
		}
		clients.Wait()
		for i, rec := range r.records(streams) {
			expectSeconds(t, "TTFT", rec.TTFT, 300*ms)
			expectSeconds(t, "the longest gap", rec.MaxGap, 20*ms)
			if rec.Concurrency != i+1 || rec.OutputEvents != 11 {
				t.Errorf("request %d had a concurrency of %d and %d events", i+1, rec.Concurrency, rec.OutputEvents)
			}
		}
	})
}

func TestALargeEventAmongSmallOnesIsMeasured(t *testing.T) {
	large := strings.Replace(token, `"a"`, `"`+strings.Repeat("a", 40<<10)+`"`, 1)
	withRig(t, paced(ms, 0, 3, large+finished+terminator), nil, func(t *testing.T, r *rig) {
		r.post(chatPath, chat("m"))
		if rec := r.records(1)[0]; rec.OutputEvents != 4 || rec.Outcome != request.OK {
			t.Errorf("record %+v", rec)
		}
		r.expectSum(0, "tokenpace_measure_failures_total")
	})
}

func TestAStallEndsWithTheNextToken(t *testing.T) {
	withRig(t, paced(ms, 5*time.Second, 3, terminator), nil, func(_ *testing.T, r *rig) {
		go r.post(chatPath, chat("m"))
		time.Sleep(5 * time.Second)
		r.expectSum(1, "tokenpace_stalled_streams")
		time.Sleep(ms)
		r.expectSum(0, "tokenpace_stalled_streams")
	})
}

func TestOnlyAWriteThatBlocksHoldsAStream(t *testing.T) {
	withRig(t, paced(ms, time.Second, 2, terminator), nil, func(t *testing.T, r *rig) {
		reply := r.open(chatPath, strings.NewReader(chat("m")))
		defer drain(reply)
		held := func(after time.Duration) bool {
			time.Sleep(after)
			synctest.Wait()
			return r.active.list()[0].heldByClient(time.Now())
		}
		if held(measure.BlockedAfter-1) || !held(1) {
			t.Error("a write must hold its stream from the threshold on")
		}
		_, _ = reply.Read(make([]byte, 1<<10))
		if held(measure.BlockedAfter) {
			t.Error("a stream that waits for the server is not held")
		}
	})
}

func TestAClientThatStopsReadingMidStreamIsNoStall(t *testing.T) {
	withRig(t, paced(ms, 10*ms, 5, terminator), nil, func(_ *testing.T, r *rig) {
		reply := r.open(chatPath, strings.NewReader(chat("m")))
		defer drain(reply)
		_, _ = reply.Read(make([]byte, 1<<10))
		time.Sleep(3 * time.Second)
		r.expectSum(1, "tokenpace_active_requests", "decoding")
		r.expectSum(0, "tokenpace_stalled_streams")
	})
}
