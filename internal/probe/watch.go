package probe

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/ui"
)

// Watch says how to probe around the clock.
type Watch struct {
	Every  time.Duration
	Shapes []Shape
	// Wanted, if set, is asked before each round.
	Wanted func() bool
	// Strict gives up if the server refuses the very first request: the call is then wrong, and no outage.
	Strict bool
	// Log gets failures and pauses as warnings, and each success at SuccessLevel.
	Log          *slog.Logger
	SuccessLevel slog.Level
	// Terminal says that a person reads Log, so that it may hold the server's own words.
	Terminal bool
}

// Watch sends each shape once in every interval, until ctx ends.
func (p *Prober) Watch(ctx context.Context, w Watch) error {
	ticker := time.NewTicker(w.Every)
	defer ticker.Stop()
	for {
		for _, shape := range w.Shapes {
			if sleepUntil(ctx, p.notBefore) != nil || (w.Wanted != nil && !w.Wanted()) {
				break
			}
			if err := p.watchRound(ctx, &w, shape); err != nil {
				return err
			}
		}
		_ = sleepUntil(ctx, p.notBefore)
		// A tick that came during a pause or a long round is stale: two rounds would run back to back.
		select {
		case <-ticker.C:
		default:
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *Prober) watchRound(ctx context.Context, w *Watch, shape Shape) error {
	results, err := p.round(ctx, shape)
	switch {
	case ctx.Err() != nil:
		return nil //nolint:nilerr // being stopped is how a watch ends
	case errors.Is(err, ErrBudget):
		p.notBefore = p.budget.renewal
		w.Log.Warn("probes are paused: the token budget is spent", "tokens", p.budget.spent, "until", p.notBefore)
		return nil
	case err != nil:
		w.Log.Warn("cannot send a probe", "err", err)
		return nil
	case w.Strict && results[0].Outcome == request.Rejected && !p.succeeded:
		return results[0].explained()
	}
	w.Strict = false
	for _, r := range results {
		if err := r.failure(); err != nil {
			if w.Terminal {
				err = r.explained()
			}
			w.Log.Warn("a probe failed", "outcome", r.Outcome, "err", err)
			continue
		}
		if r.TTFT == nil && r.TPOT == nil {
			w.Log.Warn("a probe measured nothing", "cause", whyUntimed(r.Record))
			continue
		}
		w.Log.Log(ctx, w.SuccessLevel, "probe", "ttft", ui.Maybe(r.TTFT, ui.Seconds),
			"tpot", ui.Maybe(r.TPOT, ui.Seconds), "concurrency", shape.Concurrency)
	}
	if p.notBefore.After(time.Now()) {
		w.Log.Warn("probes are paused: the server asks for a pause", "until", p.notBefore)
	}
	return nil
}
