package verdict

import (
	"cmp"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
)

// scrape gives what an engine's metrics tell of one interval.
func scrape(f *feed, every time.Duration, slowdown, waiting, cacheShare float64) Status {
	f.now = f.now.Add(every)
	seconds, streams := every.Seconds(), f.streams
	tokens := streams * seconds / (slowdown * f.about(0.02, 0.04))
	f.Sample(&load.Sample{Model: "m", At: f.now, Source: load.FromEngine, Span: seconds, Seconds: streams * seconds, Tokens: tokens, Streams: streams})
	f.Census(&load.Census{At: f.now, Running: streams, CacheShare: cacheShare, Models: []load.ModelCensus{
		{Model: "m", Running: streams, Queued: waiting, InFlight: streams + waiting, DecodeSeconds: streams * seconds, DecodeTokens: tokens},
	}})
	f.Tick(f.now)
	return f.Status()[0]
}

func TestAnEnginesTotalsAreEnough(t *testing.T) {
	for _, every := range []time.Duration{2 * time.Second, 30 * time.Second, time.Minute} {
		f := newFeed(func(c *Config) { c.Window = time.Minute })
		f.streams = 16
		for _, stage := range []struct {
			minutes, slowdown, waiting float64
			want                       State
		}{{7, 1, 0, Healthy}, {3, 1.3, 0, Contended}, {4, 1, 0, Healthy}, {2, 1, 1, ""}, {3, 1, 16, Saturated}} {
			var s Status
			for range int(stage.minutes * 60 / every.Seconds()) {
				s = scrape(f, every, stage.slowdown, stage.waiting, 0.95)
			}
			// One waiting request at a few looks may be chance; at many it is a queue.
			if want := cmp.Or(stage.want, map[bool]State{true: Saturated, false: Healthy}[every < 10*time.Second]); s.State != want {
				t.Fatalf("each %v, %+v: %s", every, stage, s.State)
			}
		}
		s := f.Status()[0]
		between(t, "capacity", s.Capacity, 16, 16)
		between(t, "utilization", s.Utilization, 1.99, 2.01)
		if s.Limit != LimitKVMemory {
			t.Errorf("each %v: limit %q", every, s.Limit)
		}
	}
}

func TestStepsOfSecondsAreNoHang(t *testing.T) {
	for step, want := range map[float64]Cause{0.02: Stalled, 5: NoCause} {
		f := newFeed(nil).run(10)
		f.now = f.now.Add(30 * time.Second)
		f.Census(&load.Census{
			At: f.now, Running: 4, Silence: load.Silence{Seconds: 30, Unbroken: 30, Step: step, Counted: true},
			Models: []load.ModelCensus{{Model: "m", Running: 4, InFlight: 4, Due: load.Due{Streams: 4, Begun: 4, Stalled: 4}}},
		})
		f.Tick(f.now)
		if got := f.Status()[0].Cause; got != want {
			t.Errorf("30 s of silence after steps of %v s: %q, want %q", step, got, want)
		}
	}
}
