package request

import (
	"testing"
	"time"
)

func TestGoodput(t *testing.T) {
	objective := Objective{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond}
	for name, c := range map[string]struct {
		Record
		want string
	}{
		"at both limits":                   {Record{Outcome: OK, TTFT: new(2.0), TPOT: new(.1)}, "good"},
		"a late first token":               {Record{Outcome: OK, TTFT: new(2.001), TPOT: new(.01)}, "bad"},
		"a slow pace":                      {Record{Outcome: OK, TTFT: new(.1), TPOT: new(.101)}, "bad"},
		"one token":                        {Record{Outcome: OK, TTFT: new(.1)}, "good"},
		"whole, as fast as a stream":       {Record{Outcome: OK, OutputTokens: new(int64(11)), Duration: 3}, "good"},
		"whole, slower":                    {Record{Outcome: OK, OutputTokens: new(int64(11)), Duration: 3.01}, "bad"},
		"whole and quick, without usage":   {Record{Outcome: OK, Duration: 1}, "good"},
		"whole and long, without usage":    {Record{Outcome: OK, Duration: 30}, "not counted"},
		"slow embeddings":                  {Record{Outcome: OK, Operation: Embeddings, Duration: 3}, "bad"},
		"rejected":                         {Record{Outcome: Rejected}, "not counted"},
		"throttled":                        {Record{Outcome: Throttled}, "bad"},
		"an error":                         {Record{Outcome: Error}, "bad"},
		"interrupted":                      {Record{Outcome: Interrupted, TTFT: new(.1)}, "bad"},
		"gave up early":                    {Record{Outcome: Cancelled, Duration: 1}, "not counted"},
		"gave up after the objective":      {Record{Outcome: Cancelled, Duration: 2.5}, "bad"},
		"gave up after a late first token": {Record{Outcome: Cancelled, TTFT: new(3.0), Duration: 4}, "bad"},
		"stopped a stream that was fine":   {Record{Outcome: Cancelled, TTFT: new(.1), TPOT: new(.01), Duration: 9}, "not counted"},
		"timed during a pause":             {Record{Outcome: OK, TimingDisturbed: true, Duration: 9}, "not counted"},
		"a probe":                          {Record{Outcome: Error, Probe: true}, "not counted"},
	} {
		counted, good := objective.Judge(&c.Record)
		if got := map[[2]bool]string{{true, true}: "good", {true, false}: "bad", {false, false}: "not counted"}[[2]bool{counted, good}]; got != c.want {
			t.Errorf("%s: %q, want %s", name, got, c.want)
		}
	}
}
