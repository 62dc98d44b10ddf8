package verdict

import "github.com/tokenpace/tokenpace/internal/load"

// SlowerThan says whether what one baseline took for usual seems slow against another's curve, at the same loads.
// It is the doubt of the slowdown test, with each cell for a sample.
func (b *ModelBaseline) SlowerThan(reference *ModelBaseline, cfg Config) bool {
	if len(b.Cells) == 0 || len(reference.Cells) == 0 {
		return false
	}
	by := newRules(cfg)
	f := newFit(reference.Cells, &by.Tuning)
	threshold := cfg.Limits.UnexplainedRatio
	test := slowdown{rules: &by}
	for i := range b.Cells {
		o := b.Cells[i].observation()
		test.add(&o, f.read(&o, &by), threshold)
	}
	return test.open.seemsSlow(threshold, f, &by)
}

// observation gives a cell's mean sample, with the weight of all of them.
func (c *Cell) observation() observation {
	t := &c.Means
	span := c.Weight * t[TermPace]
	return observation{
		Sample: &load.Sample{
			Span: span, Seconds: span, Tokens: c.Weight, Requests: c.Requests, OtherModels: t[TermOtherModels],
			Prefilled: load.Prompts{Count: t[TermPromptRate] * span, Tokens: t[TermPromptTokenRate] * span},
		},
		terms: *t, lately: *t, weight: c.Weight, requests: c.Requests, busyStreams: t[TermStreams], steady: true,
	}
}
