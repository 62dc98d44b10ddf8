package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/ui"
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
	// Answers has one entry for each size of prompt that was tried at several concurrencies.
	Answers []Answer `json:"answers,omitempty"`
	// ServerMessages are the server's own words on failures, for a terminal.
	ServerMessages []string `json:"-"`

	objective request.Objective
}

// Row sums up the rounds of one shape. Its figures are those of ok requests.
type Row struct {
	Shape
	Requests     int          `json:"requests"`
	OK           int          `json:"ok"`
	InputTokens  *stat.Spread `json:"input_tokens,omitempty"`
	OutputTokens *stat.Spread `json:"output_tokens,omitempty"`
	TTFT         *stat.Spread `json:"ttft_seconds,omitempty"`
	Queue        *stat.Spread `json:"queue_seconds,omitempty"`
	Prefill      *stat.Spread `json:"prefill_seconds,omitempty"`
	TPOT         *stat.Spread `json:"tpot_seconds,omitempty"`
	// Throughput is the output tokens of all ok requests over the time that the rounds took.
	Throughput *float64 `json:"throughput_tokens_per_second,omitempty"`
	// Goodput is the share of all requests that met the objectives.
	Goodput float64 `json:"goodput_ratio"`

	ok   []*request.Record
	good int
	took time.Duration
}

// Survey sends so many rounds of each shape. With an error, it also returns what was measured before it.
func (p *Prober) Survey(ctx context.Context, shapes []Shape, rounds int, progress func(string)) (*Survey, error) {
	s := p.newSurvey()
	for _, shape := range shapes {
		s.Rows = append(s.Rows, &Row{Shape: shape})
	}
	var err error
	// The shapes take turns, so that a slow moment does not bend a curve.
	for i := 0; i < rounds*len(shapes) && err == nil; i++ {
		progress(fmt.Sprintf("round %d of %d", i+1, rounds*len(shapes)))
		err = p.surveyRound(ctx, s, s.Rows[i%len(shapes)], progress)
	}
	p.conclude(s)
	return s, err
}

func (p *Prober) newSurvey() *Survey {
	return &Survey{Model: p.Model, Notes: []string{}, objective: p.Objective}
}

func (p *Prober) conclude(s *Survey) {
	s.Rows = slices.DeleteFunc(s.Rows, func(row *Row) bool { return row.Requests == 0 })
	slices.SortFunc(s.Rows, func(a, b *Row) int {
		return cmp.Or(cmp.Compare(a.Shape.InputTokens, b.Shape.InputTokens), cmp.Compare(a.Concurrency, b.Concurrency))
	})
	for _, row := range s.Rows {
		row.sumUp()
	}
	s.Tokens, s.Answers = p.budget.spent, answers(s.Rows)
	if p.PromisedTPOT > 0 {
		s.notePromise(p.PromisedTPOT.Seconds())
	}
}

// notePromise names the lightest row that is slower than promised.
func (s *Survey) notePromise(promised float64) {
	timed := slices.DeleteFunc(slices.Clone(s.Rows), func(row *Row) bool { return row.TPOT == nil })
	if i := slices.IndexFunc(timed, func(row *Row) bool { return row.TPOT.P50 > promised }); i >= 0 {
		row := timed[i]
		addOnce(&s.Notes, fmt.Sprintf("The promised pace of %s a token was missed: %s with %d at once, %.0f%% slower.",
			ui.Seconds(promised), ui.Seconds(row.TPOT.P50), row.Concurrency, 100*(row.TPOT.P50/promised-1)))
	} else if len(timed) > 0 {
		addOnce(&s.Notes, fmt.Sprintf("The promised pace of %s a token was met.", ui.Seconds(promised)))
	}
}

func (p *Prober) surveyRound(ctx context.Context, s *Survey, row *Row, progress func(string)) error {
	for attempt := 1; ; attempt++ {
		if pause := time.Until(p.notBefore); pause > maxPause {
			return fmt.Errorf("the server asks for a pause of %s", ui.Span(pause))
		} else if pause > 0 {
			progress("waiting " + ui.Span(pause) + ", as the server asks")
		}
		if err := sleepUntil(ctx, p.notBefore); err != nil {
			return err
		}
		began := time.Now()
		results, err := p.round(ctx, row.Shape)
		if err != nil {
			return err
		}
		before := len(row.ok)
		for _, r := range results {
			addOnce(&s.Notes, r.note())
			addOnce(&s.ServerMessages, r.message)
			row.Requests++
			if r.Outcome == request.OK {
				row.ok = append(row.ok, r.Record)
			}
			// A probe is left out of users' goodput, but here it stands for them.
			asClient := *r.Record
			asClient.Probe = false
			if _, good := p.Objective.Judge(&asClient); good {
				row.good++
			}
		}
		row.took += time.Since(began)
		askedToRetry := p.notBefore.After(time.Now()) || results[0].Outcome == request.Throttled
		switch {
		case len(row.ok) > before:
			return nil
		case askedToRetry && attempt < maxAttempts:
		case askedToRetry || !p.succeeded:
			return results[0].explained()
		default:
			return nil
		}
	}
}

func (r Reply) note() string {
	switch {
	case r.Outcome != request.OK:
		return "A request failed: " + r.failure().Error() + "."
	case r.TTFT == nil:
		return "A reply has no TTFT: " + whyUntimed(r.Record) + "."
	case r.TokenSource == request.TokensFromEvents:
		return "The server gave no usage, so events were counted as tokens."
	case 2*request.Value(r.CachedTokens) > request.Value(r.InputTokens):
		return "Most of a prompt was cached, such as the server's own template: try more --input-tokens."
	case r.HiddenWork:
		return "The model reasons out of sight, so TTFT holds its thinking too."
	}
	return ""
}

// whyUntimed explains an ok reply that showed no first token.
func whyUntimed(r *request.Record) string {
	if tokens := request.Value(r.OutputTokens); r.Stream && tokens > 1 {
		return fmt.Sprintf(`the model spent all %d tokens on reasoning that it does not show; `+
			`raise --output-tokens, or ask for less with --extra-body '{"reasoning_effort":"low"}'`, tokens)
	}
	return "it was not streamed, or had no output"
}

func addOnce(list *[]string, text string) {
	if text != "" && !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

func (row *Row) sumUp() {
	of := func(pick func(*request.Record) *float64) *stat.Spread {
		var samples stat.Samples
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
	row.Goodput = float64(row.good) / float64(row.Requests)
	var output int64
	for _, rec := range row.ok {
		output += request.Value(rec.OutputTokens)
	}
	if output > 0 && row.took > 0 {
		row.Throughput = new(float64(output) / row.took.Seconds())
	}
	row.InputTokens = of(func(r *request.Record) *float64 { return tokens(r.InputTokens) })
	row.OutputTokens = of(func(r *request.Record) *float64 { return tokens(r.OutputTokens) })
	row.TTFT = of(func(r *request.Record) *float64 { return r.TTFT })
	row.Queue = of(func(r *request.Record) *float64 {
		queue, _ := r.Split()
		return queue
	})
	row.Prefill = of(func(r *request.Record) *float64 {
		_, prefill := r.Split()
		return prefill
	})
	row.TPOT = of(func(r *request.Record) *float64 { return r.TPOT })
}

// Measured says whether any request succeeded.
func (s *Survey) Measured() bool {
	return slices.ContainsFunc(s.Rows, func(row *Row) bool { return row.OK > 0 })
}

// Untimed says why no request that succeeded has a TTFT or a TPOT. It is nil if one has, or none succeeded.
func (s *Survey) Untimed() error {
	if !s.Measured() || slices.ContainsFunc(s.Rows, func(row *Row) bool { return row.TTFT != nil || row.TPOT != nil }) {
		return nil
	}
	row := s.Rows[slices.IndexFunc(s.Rows, func(row *Row) bool { return row.OK > 0 })]
	return errors.New("no reply could be timed: " + whyUntimed(row.ok[0]))
}
