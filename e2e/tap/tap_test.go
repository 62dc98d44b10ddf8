package tap

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// sidecar taps every reply, and keeps the errors of those that were held, as shares of the truth.
type sidecar struct {
	server            Server
	pipeline          *verdict.Pipeline
	held, heldAsQueue int
	prefill, tpot     []float64
}

type tapped struct {
	flight *verdict.Flight
	*Reply
}

func (s *sidecar) Begin(j *sim.Job) {
	flight := s.pipeline.Begin(j.Arrival())
	j.Tag = tapped{flight, s.server.Begin(j, flight)}
}

func (s *sidecar) Output(j *sim.Job, o request.Output) { j.Lead.Tag.(tapped).Output(j, o) }

func (s *sidecar) End(j *sim.Job) {
	rec, evidence := j.Tag.(tapped).End()
	j.Tag.(tapped).flight.End(rec.End(), rec, evidence)
	if j.Hold == sim.NotHeld {
		return
	}
	s.held++
	if rec.Prefill != nil {
		if *rec.Queue > (j.Queue + j.Prefill).Seconds() {
			s.heldAsQueue++
		}
		s.prefill = append(s.prefill, math.Abs(*rec.Prefill/j.Prefill.Seconds()-1))
	}
	if rec.TPOT != nil {
		s.tpot = append(s.tpot, math.Abs(*rec.TPOT*float64(j.Output-1)/(j.Last-j.First).Seconds()-1))
	}
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

func TestHeldTimeIsNeitherQueueNorPrefill(t *testing.T) {
	for name, c := range map[string]struct {
		hold  sim.Hold
		held  int
		share float64
		// shows says that the engine's first token is on the wire, so that there must be a split.
		shows bool
	}{
		"a tool's name":     {sim.CallName, 15, 0.4, true},
		"only tools' names": {sim.CallName, 15, 1, true},
		"a stop string":     {sim.StopString, 5, 0.4, true},
		"a whole tool call": {sim.WholeCall, 0, 0.4, false},
		"hidden reasoning":  {sim.Reasoning, 50, 0.4, false},
	} {
		load := sim.Load{Trace: sim.Synthetic(sim.Conversation), Rate: sim.Steady(1), To: 5 * time.Minute}
		load.Edit = func(r *sim.Request, random *rand.Rand) {
			r.Output += 2 * c.held
			if random.Float64() < c.share {
				r.Hold, r.Held = c.hold, c.held
			}
		}
		s := &sidecar{pipeline: verdict.NewPipeline(verdict.DefaultPipelineConfig())}
		sim.NewCluster(s, sim.Config{Steps: sim.H100(), Noise: 0.03}).Run(load.Requests)
		if tpot := quantile(s.tpot, 0.5); s.heldAsQueue > 0 || tpot > 0.02 {
			t.Errorf("%s: %d of %d have held time in their queue, and TPOT is off by %.3f", name, s.heldAsQueue, s.held, tpot)
		}
		if c.shows {
			s.wantPrefill(t, name, 0.1)
		}
	}
}

func (s *sidecar) wantPrefill(t *testing.T, name string, p90 float64) {
	t.Helper()
	if m, p := quantile(s.prefill, 0.5), quantile(s.prefill, 0.9); len(s.prefill) < s.held*95/100 || m > 0.02 || p > p90 {
		t.Errorf("%s: %d of %d split, prefill off by %.3f (p90 %.3f)", name, len(s.prefill), s.held, m, p)
	}
}

// Such streams show few steps, and the meter takes a long one for held output.
func TestToolCallsThatAreMostlySilent(t *testing.T) {
	load := sim.Load{Trace: sim.Trace{{}}, Rate: sim.Steady(1.5), Poisson: true, To: 5 * time.Minute}
	load.Edit = func(r *sim.Request, random *rand.Rand) {
		r.Input, r.Output, r.Hold, r.Held = 200+random.IntN(1000), 55+random.IntN(20), sim.CallName, 45
	}
	for plansAhead, p90 := range map[bool]float64{false: 0.2, true: 0.35} {
		s := &sidecar{pipeline: verdict.NewPipeline(verdict.DefaultPipelineConfig())}
		sim.NewCluster(s, sim.Config{Steps: sim.H100(), Noise: 0.03, PlansAhead: plansAhead}).Run(load.Requests)
		s.wantPrefill(t, fmt.Sprint("planning ahead: ", plansAhead), p90)
	}
}
