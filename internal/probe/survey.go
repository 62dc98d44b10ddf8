package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/human"
	"github.com/tokenpace/tokenpace/internal/record"
	"github.com/tokenpace/tokenpace/internal/report"
)

const (
	// A survey has someone waiting for it, so it gives up on a long pause, or on a round that keeps being throttled.
	maxPause    = 2 * time.Minute
	maxAttempts = 4
)

// Survey is the output of `tokenpace probe --json`.
type Survey struct {
	Model string `json:"model"`
	Rows  []*Row `json:"rows"`
	// Tokens are those counted against the budget.
	Tokens int64    `json:"tokens_used"`
	Notes  []string `json:"notes"`
}

// Row sums up the rounds of one shape. Its figures are those of ok requests.
type Row struct {
	Shape
	Requests     int            `json:"requests"`
	OK           int            `json:"ok"`
	InputTokens  *report.Spread `json:"input_tokens,omitempty"`
	OutputTokens *report.Spread `json:"output_tokens,omitempty"`
	TTFT         *report.Spread `json:"ttft_seconds,omitempty"`
	Queue        *report.Spread `json:"queue_seconds,omitempty"`
	Prefill      *report.Spread `json:"prefill_seconds,omitempty"`
	TPOT         *report.Spread `json:"tpot_seconds,omitempty"`

	ok []*record.Record
}

// Survey sends so many rounds of each shape. With an error, it also returns what was measured before it.
func (p *Prober) Survey(ctx context.Context, shapes []Shape, rounds int, progress func(string)) (*Survey, error) {
	s := &Survey{Model: p.Model, Notes: []string{}}
	for _, shape := range shapes {
		s.Rows = append(s.Rows, &Row{Shape: shape})
	}
	var err error
	// The shapes take turns, so that a slow moment does not bend a curve.
	for i := 0; i < rounds*len(shapes) && err == nil; i++ {
		progress(fmt.Sprintf("round %d of %d", i+1, rounds*len(shapes)))
		err = p.surveyRound(ctx, s, s.Rows[i%len(shapes)], progress)
	}
	s.Rows = slices.DeleteFunc(s.Rows, func(row *Row) bool { return row.Requests == 0 })
	for _, row := range s.Rows {
		row.sumUp()
	}
	s.Tokens = p.budget.spent
	return s, err
}

func (p *Prober) surveyRound(ctx context.Context, s *Survey, row *Row, progress func(string)) error {
	for attempt := 1; ; attempt++ {
		if pause := time.Until(p.notBefore); pause > maxPause {
			return fmt.Errorf("the server asks for a pause of %s", human.Span(pause))
		} else if pause > 0 {
			progress("waiting " + human.Span(pause) + ", as the server asks")
		}
		if err := sleepUntil(ctx, p.notBefore); err != nil {
			return err
		}
		results, err := p.round(ctx, row.Shape)
		if err != nil {
			return err
		}
		before := len(row.ok)
		for _, r := range results {
			s.note(r)
			if row.Requests++; r.Outcome == record.OK {
				row.ok = append(row.ok, r.Record)
			}
		}
		askedToRetry := p.notBefore.After(time.Now()) || results[0].Outcome == record.Throttled
		switch {
		case len(row.ok) > before:
			return nil
		case askedToRetry && attempt < maxAttempts:
		case askedToRetry || !p.succeeded:
			return results[0].failure()
		default:
			return nil
		}
	}
}

func (s *Survey) note(r result) {
	var note string
	switch {
	case r.Outcome != record.OK:
		note = "A request failed: " + r.failure().Error() + "."
	case r.TTFT == nil:
		note = "A reply was not streamed, or had no output, so it has no TTFT or TPOT."
	case r.TokenSource == record.TokensFromEvents:
		note = "The server gave no usage, so events were counted as tokens."
	case 2*record.Value(r.CachedTokens) > record.Value(r.InputTokens):
		note = "Most of a prompt was cached, such as the server's own template: try more --input-tokens."
	case r.HiddenWork:
		note = "The model reasons out of sight, so TTFT holds its thinking too."
	}
	if note != "" && !slices.Contains(s.Notes, note) {
		s.Notes = append(s.Notes, note)
	}
}

func (row *Row) sumUp() {
	spread := func(pick func(*record.Record) *float64) *report.Spread {
		var samples report.Samples
		for _, rec := range row.ok {
			samples.Add(pick(rec), 0)
		}
		return samples.Spread()
	}
	tokens := func(count *int64) *float64 {
		if count == nil {
			return nil
		}
		return new(float64(*count))
	}
	row.OK = len(row.ok)
	row.InputTokens = spread(func(r *record.Record) *float64 { return tokens(r.InputTokens) })
	row.OutputTokens = spread(func(r *record.Record) *float64 { return tokens(r.OutputTokens) })
	row.TTFT = spread(func(r *record.Record) *float64 { return r.TTFT })
	row.Queue = spread(func(r *record.Record) *float64 { return r.Queue })
	row.Prefill = spread(func(r *record.Record) *float64 { return r.Prefill })
	row.TPOT = spread(func(r *record.Record) *float64 { return r.TPOT })
}

// Measured says whether any request succeeded.
func (s *Survey) Measured() bool {
	return slices.ContainsFunc(s.Rows, func(row *Row) bool { return row.OK > 0 })
}
