package sidecar

import (
	"context"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/request"
)

const (
	// unseenReadings of a busy engine, with nothing proxied, show that its traffic does not pass here.
	unseenReadings = 2
	watchHint      = "The engine runs requests, but none has passed this proxy, so there is nothing to judge. " +
		"Send the clients here, or run `tokenpace watch URL` to judge the engine by its own metrics."
)

func (s *Sidecar) followEngine(ctx context.Context) {
	if s.engine == nil {
		return
	}
	var notice engineNotice
	read := func() {
		reading, err := s.engine.Read(ctx)
		s.WarnIf("cannot read --upstream.metrics-url", err)
		if err == nil {
			s.pipeline.Engine(reading)
		}
		notice.show(s)
	}
	s.Safely(read)
	s.Every(ctx, s.options.EngineInterval, read)
}

// engineNotice shows a sidecar's engine on the status page. The zero value has seen nothing.
type engineNotice struct{ unseen int }

// show is called after each reading of the engine.
func (n *engineNotice) show(s *Sidecar) {
	health := s.engine.Health()
	switch {
	case s.pipeline.InFlight() > 0 || len(s.pipeline.Status()) > 0:
		n.unseen = 0
	case request.Value(health.Running) > 0:
		n.unseen++
		if n.unseen == unseenReadings {
			s.options.Logger.Warn(watchHint)
		}
	}
	// An engine's notes are about verdicts from its metrics, which a sidecar does not give.
	if health.Condition == engine.Up {
		health.Detail = ""
		if n.unseen >= unseenReadings {
			health.Detail = watchHint
		}
	}
	s.Board.SetTargets([]engine.Health{health})
}
