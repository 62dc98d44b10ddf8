package phase

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

func TestAServersReportBecomesASplit(t *testing.T) {
	const roundTrip = 50 * time.Millisecond
	// Each split is transit, model load, queue and prefill, of a TTFT of 1 s.
	for name, c := range map[string]struct {
		report       request.Reported
		whole, sound bool
		want         string
	}{
		"prefill only":             {request.Reported{Prefill: new(.3)}, false, true, "0.05 - 0.65 0.3"},
		"queue and prefill":        {request.Reported{Queue: new(.5), Prefill: new(.3)}, false, true, "0.2 - 0.5 0.3"},
		"queue only":               {request.Reported{Queue: new(.5)}, false, true, "0.05 - 0.5 0.45"},
		"queue inside first token": {request.Reported{Queue: new(.5), FirstToken: new(.8)}, false, true, "0.2 - 0.5 0.3"},
		"a load":                   {request.Reported{ModelLoad: new(.4), Queue: new(.2), Prefill: new(.3), QueueIsBound: true}, false, true, "0.1 0.4 0.2 0.3"},
		"a queue with overhead":    {request.Reported{ModelLoad: new(.4), Queue: new(2.0), Prefill: new(.3), QueueIsBound: true}, false, true, "0 0.4 0.3 0.3"},
		"a little past TTFT":       {request.Reported{Prefill: new(1.002)}, false, true, "0 - 0 1"},
		"a negative queue":         {request.Reported{Queue: new(-.1), Prefill: new(.3)}, false, false, "0.05 - 0.65 0.3"},
		"prefill past TTFT":        {request.Reported{Prefill: new(5.0)}, false, false, "- - - -"},
		"a sum past TTFT":          {request.Reported{Queue: new(.8), Prefill: new(.8)}, false, false, "- - - -"},
		"first token before queue": {request.Reported{Queue: new(.5), FirstToken: new(.4)}, false, false, "- - - -"},
		"a whole reply":            {request.Reported{Prefill: new(1.5)}, true, true, "- - - 1.5"},
	} {
		rec := &request.Record{TTFT: new(1.0), Duration: 2}
		if c.whole {
			rec.TTFT = nil
		}
		report, sound := c.report.Check(rec)
		if report.Splits() {
			ApplyReported(rec, report, report.Transit(rec, roundTrip))
		}
		got := describe(rec.Transit, rec.ModelLoad, rec.Queue, rec.Prefill)
		if got != c.want || sound != c.sound {
			t.Errorf("%s: %s (sound: %v), want %s", name, got, sound, c.want)
		}
	}
}

func describe(phases ...*float64) (text string) {
	for _, seconds := range phases {
		if seconds == nil {
			text += " -"
		} else {
			text += fmt.Sprint(" ", *seconds)
		}
	}
	return text[1:]
}

func TestHeldTimeIsNoOtherPhase(t *testing.T) {
	// Each split is transit, queue, prefill and held, of a TTFT of 1 s.
	for name, c := range map[string]struct {
		held   *float64
		report request.Reported
		want   string
	}{
		"prefill only":        {new(.5), request.Reported{Prefill: new(.3)}, "0.05 0.15 0.3 0.5"},
		"queue and prefill":   {new(.5), request.Reported{Queue: new(.1), Prefill: new(.3)}, "0.1 0.1 0.3 0.5"},
		"held is overstated":  {new(.8), request.Reported{Prefill: new(.3)}, "0 0 0.3 0.7"},
		"held is not known":   {nil, request.Reported{Prefill: new(.3)}, "- - 0.3 -"},
		"no report, estimate": {new(.5), request.Reported{}, "0.05 0.25 0.2 0.5"},
	} {
		rec := &request.Record{TTFT: new(1.0), Duration: 2, HiddenWork: true, Held: c.held}
		if c.report.Splits() {
			ApplyReported(rec, c.report, 50*time.Millisecond)
		} else {
			ApplyEstimate(rec, 200*time.Millisecond, 50*time.Millisecond)
		}
		if got := describe(rec.Transit, rec.Queue, rec.Prefill, rec.Held); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}
