package fleet

import (
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

var cleanHours = flag.Int("clean-hours", 3, "hours of healthy traffic for each kind of engine, before its faults")

// ended counts what engines book when a request ends.
type ended struct{ input, output float64 }

func (*ended) Begin(*sim.Job)                  {}
func (*ended) Output(*sim.Job, request.Output) {}
func (e *ended) End(j *sim.Job) {
	e.input, e.output = e.input+float64(j.Input), e.output+float64(j.Output)
}

type figures = map[engine.Figure]float64

// countedAs gives a simulated engine's counters as another kind would have counted them.
func countedAs(kind *engine.Engine, c sim.Counters, e *ended) figures {
	switch kind {
	case engine.SGLang:
		return figures{
			engine.DecodeSeconds: c.InterToken.Sum.Seconds(), engine.Gaps: float64(c.InterToken.Count), engine.CacheShare: c.KVUsage, engine.CacheSize: simulatedCache,
			engine.TTFTSum: c.FirstToken.Sum.Seconds(), engine.TTFTCount: float64(c.FirstToken.Count),
			engine.PromptTokens: e.input, engine.OutputTokens: e.output, engine.Ended: float64(c.Duration.Count),
		}
	case engine.TensorRTLLM:
		return figures{
			engine.DecodeSeconds: c.Decode.Sum.Seconds(), engine.CacheShare: c.KVUsage,
			engine.TTFTSum: (c.Queue.Sum + c.Prefill.Sum).Seconds(), engine.TTFTCount: float64(c.Queue.Count),
			engine.QueueSum: c.Queue.Sum.Seconds(), engine.QueueCount: float64(c.Queue.Count),
			engine.PromptTokens: e.input, engine.OutputTokens: e.output, engine.Ended: float64(c.Duration.Count),
		}
	case engine.Dynamo:
		return figures{
			engine.DecodeSeconds: c.InterToken.Sum.Seconds(), engine.Gaps: float64(c.InterToken.Count), engine.Waiting: float64(c.Running + c.Waiting + c.Duration.Count - c.FirstToken.Count),
			engine.Running: float64(c.FirstToken.Count - c.Duration.Count), engine.TTFTSum: c.FirstToken.Sum.Seconds(), engine.TTFTCount: float64(c.FirstToken.Count),
			engine.PromptTokens: float64(c.PromptTokens), engine.OutputTokens: float64(c.OutputTokens), engine.Ended: float64(c.Duration.Count),
		}
	}
	return figures{engine.DecodeSeconds: c.Decode.Sum.Seconds(), engine.OutputTokens: e.output, engine.PrefilledTokens: float64(c.PromptTokens), engine.PrefillSeconds: c.Prefill.Sum.Seconds()}
}

const simulatedCache = 400_000

// vLLM's way of counting has its own columns in `make verdicts`.
func TestEachWayOfCountingGivesTheVerdicts(t *testing.T) {
	const fault, pause = 20 * time.Minute, 40 * time.Minute
	slowAt := time.Duration(*cleanHours) * time.Hour
	overloadAt := slowAt + fault + pause
	rate := func(at time.Duration) float64 {
		if at >= overloadAt && at < overloadAt+fault/2 {
			return 5
		}
		return 1 - 0.8*math.Cos(at.Hours()*math.Pi/2)
	}
	trace := sim.Synthetic(sim.Conversation)
	for _, kind := range []*engine.Engine{engine.SGLang, engine.TensorRTLLM, engine.LlamaCpp, engine.Dynamo} {
		for _, every := range []time.Duration{5 * time.Second, time.Minute} {
			t.Run(fmt.Sprint(kind.Name, " every ", every), func(t *testing.T) {
				var atEnd ended
				cluster := sim.NewCluster(&atEnd, sim.Config{
					Steps: sim.H100(), Slots: 56, KVTokens: simulatedCache, Noise: 0.02, Coarse: true, Slowdown: sim.During(slowAt, slowAt+fault, 1.4, 1),
				})
				replica := New(Config{Detector: verdict.DefaultConfig()}).Replica("simulated", sim.Epoch())
				var got []string
				for at, counters := range cluster.Scrapes(sim.Load{Trace: trace, Rate: rate, To: overloadAt + fault + pause}.Requests, every) {
					reading := engine.Reading{Engine: kind, Model: "m"}
					reading.Set(engine.Running, float64(counters[0].Running))
					reading.Set(engine.Waiting, float64(counters[0].Waiting))
					for figure, value := range countedAs(kind, counters[0], &atEnd) {
						reading.Set(figure, value)
					}
					replica.Observe(&engine.Scrape{At: sim.Epoch().Add(at), Readings: []engine.Reading{reading}})
					for _, change := range replica.Tick(time.Time{}) {
						switch {
						case change.Cause == verdict.NoCause:
						case change.State == verdict.Contended && at > slowAt && at < slowAt+5*time.Minute, change.State == verdict.Saturated && at > overloadAt && at < overloadAt+5*time.Minute:
							got = append(got, string(change.State))
						default:
							t.Errorf("at %v: %s", at, change.Evidence)
						}
					}
				}
				if strings.Join(got, " ") != "contended saturated" || replica.Status()[0].State != verdict.Healthy {
					t.Errorf("found %v, and ended with %s", got, evidence(replica.Status()[0]))
				}
			})
		}
	}
}

// Each engine has a light load, and then far more than it carries.
func TestMetricsNameWhatSetsTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		slots int
		trace sim.Trace
		want  verdict.Limit
	}{
		"short prompts":             {16, sim.Trace{{Input: 100, Output: 200}}, verdict.LimitSlots},
		"one slot and long prompts": {1, sim.Trace{{Input: 8000, Output: 20}}, verdict.LimitSlots},
		"long prompts":              {256, sim.Trace{{Input: 8000, Output: 100}}, verdict.LimitThroughput},
		"conversations":             {32, sim.Synthetic(sim.Conversation), verdict.LimitSlots},
		"code":                      {256, sim.Synthetic(sim.Code), verdict.LimitThroughput},
	} {
		for _, timesPrefill := range []bool{true, false} {
			cluster := sim.NewCluster(&ended{}, sim.Config{Steps: sim.H100(), Slots: c.slots, Noise: 0.02})
			detector := verdict.DefaultConfig()
			detector.Limits.Objective.TPOT = time.Second
			replica := New(Config{Detector: detector}).Replica("simulated", sim.Epoch())
			load := sim.Load{Trace: c.trace, Rate: sim.During(0, 10*time.Minute, 0.3, 20), Poisson: true, To: 14 * time.Minute}
			for at, counters := range cluster.Scrapes(load.Requests, 5*time.Second) {
				var page engine.Page
				for name, value := range counters[0].Series() {
					for _, series := range engine.Identify(name, nil) {
						if timesPrefill || !strings.Contains(name, "prefill_time") {
							page.Add(&series, value)
						}
					}
				}
				replica.Observe(&engine.Scrape{At: sim.Epoch().Add(at), Readings: page.Take(nil)})
				if at >= load.To {
					break
				}
			}
			if got := replica.Status()[0]; got.Limit != c.want || c.want == verdict.LimitSlots && *got.Capacity != float64(c.slots) {
				t.Errorf("%s, with prefill times %v: %v streams by %s", name, timesPrefill, request.Value(got.Capacity), got.Limit)
			}
		}
	}
}
