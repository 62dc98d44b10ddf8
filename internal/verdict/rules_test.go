package verdict

import (
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
)

// withRoom has seen requests start at once beside 20 streams, 10 of them this model's, that held 100,000 tokens.
func withRoom() *feed {
	f := newFeed(nil)
	f.wait = &load.Wait{Model: "m", Beside: load.Occupancy{Streams: 20, ModelStreams: 10, Context: 100e3}}
	return f.run(10)
}

func TestAWaitIsBlamedOnOthersOnlyWhileThereIsRoom(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*load.Wait)
		want Cause
	}{
		"there is room":                       {func(*load.Wait) {}, ForeignQueue},
		"the KV cache is full":                {func(w *load.Wait) { w.Behind.Context = 95e3 }, NoCause},
		"the KV cache cannot hold its prompt": {func(w *load.Wait) { w.Prompt = 70e3 }, NoCause},
		"the slots are full":                  {func(w *load.Wait) { w.Behind.Streams = 19 }, NoCause},
		"the model's own slots are full":      {func(w *load.Wait) { w.Behind.ModelStreams, w.Behind.Streams = 9.5, 9.5 }, NoCause},
		"our prompts keep the engine busy":    {func(w *load.Wait) { w.Ahead = 7 }, NoCause},
	} {
		t.Run(name, func(t *testing.T) {
			f := withRoom()
			f.wait = &load.Wait{Model: "m", Seconds: 10, Least: 10, Prompt: 1000, Behind: load.Occupancy{Streams: 4, ModelStreams: 4, Context: 30e3}}
			c.edit(f.wait)
			if got := f.run(4).Status()[0].Cause; got != c.want {
				t.Errorf("the cause is %q, want %q", got, c.want)
			}
		})
	}
}

func TestStreamsThatSeemToRunBesideOurOwnQueueAreNoRoom(t *testing.T) {
	f := withRoom()
	f.count = queueing(func() bool { return true })
	f.run(2).wait.Beside.Streams = 50
	between(t, "room", &f.run(5).Baselines().Models[0].Room.Streams, 20, 20)
}

// queueing has ten requests wait in each second of which queued says so.
func queueing(queued func() bool) func(*load.ModelCensus) {
	return func(c *load.ModelCensus) {
		if queued() {
			c.Queued = 10
			c.InFlight += c.Queued
		}
	}
}

func TestHysteresisOfOurOwnQueue(t *testing.T) {
	f := newFeed(nil).run(10)
	halfOfTheTime := queueing(func() bool { return f.now.Unix()%2 == 0 })
	f.count = halfOfTheTime
	f.run(4).never(t, Saturated)
	f.count = queueing(func() bool { return true })
	f.run(2).want(t, Saturated, OwnQueue)
	f.count = halfOfTheTime
	f.run(4).want(t, Saturated, OwnQueue)
	f.count = nil
	f.run(2).want(t, Healthy, NoCause)
}

func TestHysteresisOfOurOwnPace(t *testing.T) {
	f := newFeed(func(cfg *Config) { cfg.Limits.Objective.TPOT = 30 * time.Millisecond }).run(10)
	at := func(pace float64) *feed {
		f.count = func(c *load.ModelCensus) { c.DecodeTokens = c.DecodeSeconds / pace }
		return f.run(3)
	}
	at(0.0295).never(t, Saturated)
	at(0.031).want(t, Saturated, OwnPace)
	at(0.0295).want(t, Saturated, OwnPace)
	at(0.028).want(t, Healthy, NoCause)
}

func TestRequestsThatWaitForTheNextStepOfABusyEngineAreNoQueue(t *testing.T) {
	f := newFeed(nil)
	f.arrivals = 400
	f.count = queueing(func() bool { return true })
	// By Little's law each of them waits for 25 ms.
	f.run(10).never(t, Saturated)
}

func TestASurgeOfOurOwnIsKeptInMindUntilItsBacklogHasGone(t *testing.T) {
	f := newFeed(nil).run(30)
	f.arrivals, f.count = 40, queueing(func() bool { return true })
	f.run(1).arrivals = 4
	if m := f.run(8).model("m"); f.demand.surging || !m.surging(f.Detector.now) {
		t.Errorf("with its backlog still there: demand surges %v, the model has it in mind %v", f.demand.surging, m.surging(f.Detector.now))
	}
	f.count, f.streams = nil, 3
	if f.run(2).model("m").surging(f.Detector.now) {
		t.Error("it outlasted its backlog")
	}
}

func TestAQueueBehindNoLoadOfOursIsNotOurs(t *testing.T) {
	f := newFeed(nil).run(10)
	f.streams, f.count = 0.1, queueing(func() bool { return true })
	f.run(4).never(t, Saturated)
}

func TestWaitsThatAServerHasAlwaysHadAreUsual(t *testing.T) {
	f := newFeed(nil)
	f.wait = &load.Wait{Model: "m", Seconds: 1, Least: 1}
	f.run(30).never(t, Contended)
}

func TestAServerThatMissesTheObjectiveWithOneStreamIsSlowAndNotOverbooked(t *testing.T) {
	f := newFeed(func(cfg *Config) { cfg.Limits.Objective.TPOT = 5 * time.Millisecond })
	f.count = func(c *load.ModelCensus) { c.DecodeTokens = c.DecodeSeconds / 0.013 }
	f.streams = 1
	f.run(10).streams = 2
	f.run(4).never(t, Saturated)
}

func TestTheLengthOfACallIsNotHeldToTheObjectiveForAToken(t *testing.T) {
	f := newFeed(func(cfg *Config) { cfg.Limits.Objective.TPOT = 18 * time.Millisecond })
	f.edit = func(s *load.Sample, _, _ float64) { s.Source = load.FromDuration }
	// The census gives 20 ms a token, prefill included.
	f.run(10).want(t, Healthy, NoCause)
}

func TestASlowdownBesideAFloodOfOurOtherModelIsOurOwn(t *testing.T) {
	f := newFeed(nil).run(30)
	f.edit = func(s *load.Sample, step, stalls float64) { setPace(s, 2*step+stalls) }
	f.count = func(c *load.ModelCensus) { c.InFlight, c.Running = 1, 1 } // of the upstream's four
	f.run(4).want(t, Saturated, OwnOtherModel)
}

func TestHysteresisOfFailures(t *testing.T) {
	f := newFeed(nil).run(10)
	at := func(share float64) *feed {
		f.count = failing(share)
		return f.run(3)
	}
	at(0.15).never(t, Failing)
	at(0.3).want(t, Failing, ServerError)
	at(0.15).want(t, Failing, ServerError)
	at(0.05).want(t, Healthy, NoCause)
}

func TestAQueueBehindOneSlotStaysOursWhileTheSlotIsSeenEmptyAtTimes(t *testing.T) {
	f := newFeed(nil)
	f.streams, f.count = 1, func(c *load.ModelCensus) { c.Queued, c.InFlight = 30, 31 }
	f.run(5).want(t, Saturated, OwnQueue)
	f.streams = 0.6
	f.run(5).want(t, Saturated, OwnQueue)
}
