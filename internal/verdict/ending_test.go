package verdict

import (
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/request"
)

// failing lets a share of each second's hundred requests fail.
func failing(share float64) func(*load.ModelCensus) {
	return func(c *load.ModelCensus) {
		c.Answered = 100 * (1 - share)
		for range int(100 * share) {
			c.Count(&request.Record{Outcome: request.Error, Status: 500})
		}
	}
}

func TestOnlyEvidenceOfARecoveryMakesOne(t *testing.T) {
	counting := func(count func(*load.ModelCensus)) func(*feed) { return func(f *feed) { f.count = count } }
	queue := counting(queueing(func() bool { return true }))
	slow := func(f *feed) {
		f.edit = func(s *load.Sample, step, stalls float64) { setPace(s, 2.5*(step+stalls)) }
	}
	for name, c := range map[string]struct {
		trouble, then func(*feed)
		lost          bool
	}{
		"failures stop":                   {counting(failing(0.5)), counting(nil), false},
		"failures become few":             {counting(failing(0.5)), counting(failing(0.02)), false},
		"traffic stops while half fail":   {counting(failing(0.5)), counting(func(c *load.ModelCensus) { *c = load.ModelCensus{Model: "m"} }), true},
		"failures give way to rejections": {counting(failing(1)), counting(func(c *load.ModelCensus) { c.Answered, c.Rejected = 0, 100 }), true},
		"a queue goes":                    {queue, counting(nil), false},
		"a queue stays, and nothing runs": {queue, func(f *feed) { f.streams = 0.01 }, true},
		"the pace comes back":             {slow, func(f *feed) { f.edit = nil }, false},
		"a pace is pinned during slowness": {slow, func(f *feed) {
			f.SetLimits(Limits{UnexplainedRatio: 1.2, PinnedTPOT: time.Minute, Objective: f.limits.Objective}, nil)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(nil).run(30)
			c.trouble(f)
			trouble := f.run(4).Status()[0].State
			c.then(f)
			after := f.run(4).Status()[0]
			if trouble == Healthy || after.Cause != NoCause || after.Finding.Lost != c.lost {
				t.Errorf("%s, then %s with lost %v", trouble, after.State, after.Finding.Lost)
			}
		})
	}
}
