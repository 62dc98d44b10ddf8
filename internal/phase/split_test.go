package phase

import (
	"fmt"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/record"
)

func TestAServersReportBecomesASplit(t *testing.T) {
	const roundTrip = 50 * time.Millisecond
	// Each split is transit, model load, queue and prefill, of a TTFT of 1 s.
	for name, c := range map[string]struct {
		report       Reported
		whole, sound bool
		want         string
	}{
		"prefill only":             {Reported{Prefill: new(.3)}, false, true, "0.05 - 0.65 0.3"},
		"queue and prefill":        {Reported{Queue: new(.5), Prefill: new(.3)}, false, true, "0.2 - 0.5 0.3"},
		"queue only":               {Reported{Queue: new(.5)}, false, true, "0.05 - 0.5 0.45"},
		"queue inside first token": {Reported{Queue: new(.5), FirstToken: new(.8)}, false, true, "0.2 - 0.5 0.3"},
		"a load":                   {Reported{ModelLoad: new(.4), Queue: new(.2), Prefill: new(.3), QueueIsBound: true}, false, true, "0.1 0.4 0.2 0.3"},
		"a queue with overhead":    {Reported{ModelLoad: new(.4), Queue: new(2.0), Prefill: new(.3), QueueIsBound: true}, false, true, "0 0.4 0.3 0.3"},
		"a little past TTFT":       {Reported{Prefill: new(1.002)}, false, true, "0 - 0 1"},
		"a negative queue":         {Reported{Queue: new(-.1), Prefill: new(.3)}, false, false, "0.05 - 0.65 0.3"},
		"prefill past TTFT":        {Reported{Prefill: new(5.0)}, false, false, "- - - -"},
		"a sum past TTFT":          {Reported{Queue: new(.8), Prefill: new(.8)}, false, false, "- - - -"},
		"first token before queue": {Reported{Queue: new(.5), FirstToken: new(.4)}, false, false, "- - - -"},
		"a whole reply":            {Reported{Prefill: new(1.5)}, true, true, "- - - 1.5"},
	} {
		rec := &record.Record{TTFT: new(1.0), Duration: 2}
		if c.whole {
			rec.TTFT = nil
		}
		report, sound := c.report.Check(rec)
		if report.Splits() {
			ApplyReported(rec, report, report.Transit(rec, roundTrip))
		}
		got := ""
		for _, seconds := range []*float64{rec.Transit, rec.ModelLoad, rec.Queue, rec.Prefill} {
			if seconds == nil {
				got += " -"
			} else {
				got += fmt.Sprint(" ", *seconds)
			}
		}
		if got[1:] != c.want || sound != c.sound {
			t.Errorf("%s: %s (sound: %v), want %s", name, got[1:], sound, c.want)
		}
	}
}
