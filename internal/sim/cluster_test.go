package sim

import (
	"math"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// auditor checks the order of events and that every token is delivered once.
type auditor struct {
	t            testing.TB
	now          time.Duration
	begun, ended int
}

func (a *auditor) at(now time.Duration) {
	if now < a.now {
		a.t.Fatalf("time went back from %v to %v", a.now, now)
	}
	a.now = now
}

func (a *auditor) Begin(j *Job) {
	a.at(j.At)
	a.begun++
	j.Tag = new(0.0)
}

func (a *auditor) Output(j *Job, o request.Output) {
	a.at(o.At.Sub(Epoch()))
	*j.Tag.(*float64) += o.Tokens
}

func (a *auditor) End(j *Job) {
	a.at(j.Last)
	a.ended++
	if got := *j.Tag.(*float64); got != float64(j.Output) || j.Hidden {
		a.t.Fatalf("%v tokens were delivered of %+v", got, j.Request)
	}
	if j.Queue < 0 || j.Prefill <= 0 || j.At+j.Queue+j.Prefill > j.First {
		a.t.Fatalf("queue %v and prefill %v do not fit a TTFT of %v", j.Queue, j.Prefill, j.First-j.At)
	}
}

func variants() map[string]Config {
	return map[string]Config{
		"chunked":     {Steps: H100(), Noise: 0.05, Budget: 512},
		"whole":       {Steps: A100(), Prefill: Whole, Slots: 16},
		"remote":      {Steps: H100(), Prefill: Remote},
		"preempting":  {Steps: H100(), KVTokens: 16000},
		"speculative": {Steps: H100(), Draft: 4, Accept: 0.7},
		"flushing":    {Steps: H100().AtPace(10 * time.Millisecond), FlushEvery: 50 * time.Millisecond},
		"held slots":  {Steps: H100(), Slots: 32, HeldSlots: During(time.Minute, 2*time.Minute, 32, 0)},
		"adapter":     {Steps: H100(), ModelPace: map[string]float64{DefaultModel: 1.5}},
	}
}

func chat(perSecond float64, length time.Duration) Load {
	return Load{Trace: Synthetic(Conversation), Rate: Steady(perSecond), To: length}
}

func TestEveryTokenArrivesOnceAndInOrder(t *testing.T) {
	tenant := chat(1, 5*time.Minute)
	tenant.Edit, tenant.Seed = Hide, 1
	for name, cfg := range variants() {
		t.Run(name, func(t *testing.T) {
			for _, cfg.Coarse = range []bool{false, true} {
				a := &auditor{t: t}
				NewCluster(a, cfg, cfg).Run(Merge(chat(2, 5*time.Minute).Requests, tenant.Requests))
				if a.begun < 500 || a.begun > 700 || a.ended != a.begun {
					t.Errorf("coarse %v: %d begun and %d ended, want about 600", cfg.Coarse, a.begun, a.ended)
				}
			}
		})
	}
}

func TestCoarseAgreesWithExact(t *testing.T) {
	totals := func(cfg Config) (duration, events float64) {
		for _, j := range Run(chat(1, 10*time.Minute).Requests, cfg) {
			rec := j.Record()
			duration += rec.Duration
			events += float64(rec.OutputEvents)
		}
		return duration, events
	}
	for name, cfg := range variants() {
		duration, events := totals(cfg)
		cfg.Coarse = true
		coarseDuration, coarseEvents := totals(cfg)
		if math.Abs(coarseDuration/duration-1) > 0.03 || math.Abs(coarseEvents/events-1) > 0.03 {
			t.Errorf("%s: coarse gives %.0f s and %.0f events, exact %.0f s and %.0f", name, coarseDuration, coarseEvents, duration, events)
		}
	}
}

type blind struct{}

func (blind) Begin(*Job)                  {}
func (blind) Output(*Job, request.Output) {}
func (blind) End(*Job)                    {}

func BenchmarkCoarseDay(b *testing.B) {
	load := chat(1, 24*time.Hour)
	for b.Loop() {
		NewCluster(blind{}, Config{Steps: H100(), Noise: 0.05, Coarse: true}).Run(load.Requests)
	}
}
