package e2e

import (
	"crypto/md5"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/status"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	llama     = "meta-llama/Llama-3.1-70B-Instruct"
	qwen      = "Qwen/Qwen2.5-Coder-32B-Instruct-AWQ"
	usualPace = 0.02
)

// stage serves the real page from scripted verdicts and requests, on a clock of its own, so that what a reader does can be checked exactly.
type stage struct {
	*status.Board
	episodes *episode.Log
	URL      string
	now      time.Time
	since    map[[2]string]verdict.Status
	watch    bool
}

// role is how one model fares.
type role struct {
	instance, model string
	state           verdict.State
	ratio           float64
	// quiet has no requests.
	quiet bool
}

func newStage(t *testing.T, info status.Info) *stage {
	episodes := episode.NewLog("", info.Upstream, info.Source(), time.Minute)
	s := &stage{Board: status.NewBoard(info, episodes), episodes: episodes, now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC), since: map[[2]string]verdict.Status{}, watch: info.Watching != ""}
	s.URL = harness.StartUpstream(t, s.Board).URL + "/"
	return s
}

func sidecarStage(t *testing.T) *stage {
	return newStage(t, status.Info{Upstream: "vllm-llama-70b.inference.svc.cluster.local:8000", ProxyAddress: ":8480"})
}

func requestID(model string, start time.Time) string {
	return fmt.Sprintf("chatcmpl-%x", md5.Sum(fmt.Append(nil, model, start.Unix())))
}

// play gives each model a request and a verdict each second.
func (s *stage) play(seconds int, roles ...role) {
	for range seconds {
		start := s.now
		s.now = s.now.Add(time.Second)
		var statuses []verdict.Status
		activity := map[string]status.Activity{}
		for _, r := range roles {
			verdict := s.verdict(r)
			statuses = append(statuses, verdict)
			if !r.quiet && !s.watch {
				s.AddRecord(r.request(start))
				s.episodes.AddRecord(r.request(start))
				activity[r.model] = status.Activity{Decoding: *verdict.Streams, Waiting: *verdict.QueuePressure}
			}
		}
		s.SetActivity(activity)
		s.episodes.Tick(s.now, statuses)
		s.AddTick(s.now, statuses, nil)
	}
}

func (r role) request(start time.Time) *request.Record {
	pace, queue := usualPace*r.ratio, 0.01
	if r.state == verdict.Saturated {
		queue = 0.4
	}
	rec := &request.Record{Start: request.Time{Time: start}, Model: r.model, Stream: true, RequestID: requestID(r.model, start), Status: 429, Outcome: request.Throttled, Duration: 0.003}
	if r.state != verdict.Failing {
		rec.Status = 200
		rec.Outcome = request.OK
		rec.PhaseSource = request.PhasesEstimated
		rec.Duration = queue + 0.1 + 10*pace
		rec.Queue = &queue
		rec.Prefill = new(0.1)
		rec.TTFT = new(queue + 0.1)
		rec.Decode = new(10 * pace)
		rec.TPOT = &pace
	}
	return rec
}

func (s *stage) verdict(r role) verdict.Status {
	cause := map[verdict.State]verdict.Cause{verdict.Contended: verdict.SlowDecode, verdict.Saturated: verdict.OwnQueue, verdict.Failing: verdict.Throttled}[r.state]
	f := verdict.Finding{
		Model: r.model, Instance: r.instance, State: r.state, Cause: cause, Since: s.now, Window: 60, IdleFor: 180,
		Pace: usualPace * r.ratio, Expected: usualPace, Ratio: r.ratio, Streams: 24 + 6*math.Sin(float64(s.now.Unix())/40),
	}
	if r.state == verdict.Saturated {
		f.Streams, f.Queued, f.Wait = 48, 14, 0.4
	}
	f.InFlight = f.Streams + f.Queued
	key := [2]string{r.instance, r.model}
	if last := s.since[key]; last.State == r.state {
		f.Since = last.Since
	}
	f.Onset, f.Recovered = f.Since.Add(-time.Second), f.Since.Add(-time.Second)
	s.since[key] = verdict.Status{
		Model: r.model, Instance: r.instance, State: r.state, Cause: cause, Since: f.Since, Finding: f,
		Pace: &f.Pace, ExpectedPace: &f.Expected, UnexplainedRatio: &f.Ratio, DriftRatio: &f.Ratio, Streams: &f.Streams, QueuePressure: &f.Queued,
		Capacity: new(48.0), Limit: verdict.LimitSlots, Utilization: new(f.InFlight / 48), Hours: [24]*float64{9: new(usualPace)},
	}
	return s.since[key]
}
