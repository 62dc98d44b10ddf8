// Package fleet judges replicas by their engines' own metrics: each against its own
// past, its peers, and those that it replaced. Its Ledger gives each model's rollouts and sizing,
// from metrics or from logs. It reads no clock, so that live scrapes and stored history give the same verdicts.
package fleet

import (
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Config sets up a Fleet.
type Config struct {
	Detector verdict.Config
	// MaxModels bounds the models of one replica that are judged; 0 for no bound.
	MaxModels int
	// OnInterval, if set, is told of each interval and the finding that followed. It must not call the fleet.
	OnInterval func(*verdict.Finding, *engine.Interval)
	// OnRetire, if set, is given the last status of a model that leaves, alone or with its replica.
	// It must not call the fleet.
	OnRetire func(*verdict.Status, *engine.Health)
}

// Fleet is a set of replicas. It and they are safe for concurrent use.
type Fleet struct {
	cfg Config

	// mu guards every replica, since each reads its peers' curves.
	mu     sync.Mutex
	groups []*peerGroup
	ledger *Ledger
	// legacies are in the order in which their replicas left.
	legacies []*legacy
}

// New returns a fleet with no replica.
func New(cfg Config) *Fleet {
	// An engine counts all its traffic, whichever way that came.
	cfg.Detector.PartialVisibility = false
	return &Fleet{cfg: cfg, ledger: NewLedger(cfg.Detector.Window)}
}

// Replica returns a replica that has seen nothing. It joins its peers with its first reading.
func (f *Fleet) Replica(instance string, now time.Time) *Replica {
	return &Replica{
		fleet: f, instance: instance, limits: f.cfg.Detector.Limits,
		health: engine.Health{Instance: instance, Condition: engine.Pending, Since: now},
	}
}
