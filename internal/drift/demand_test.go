package drift

import (
	"testing"
	"time"
)

// Both cases end at the same throughput, with more streams than ever before and a pace slower in proportion.

func TestSlowdownUnderRegularArrivalsIsContended(t *testing.T) {
	s := newServer(t)
	s.regular, s.rate, s.slots, s.step = true, 10, 64, func(int) float64 { return 0.01 }
	s.run(30)
	s.step = func(int) float64 { return 0.0135 }
	s.run(3)
	between(t, "unexplained ratio", s.want(Contended).UnexplainedRatio, 1.25, 1.4)
}

func TestMoreClientsOnAServerThatCannotBatchAreNotContended(t *testing.T) {
	s := newServer(t, func(c *Config) { c.Limits.Objective.TPOT = time.Second })
	s.rate, s.clients, s.step = 0, 2, func(streams int) float64 { return 0.005 * float64(max(streams, 1)) }
	s.run(30)
	s.clients = 4
	s.run(10)
	between(t, "drift ratio", s.want(Healthy).DriftRatio, 1.5, 2.1)
	s.never(Contended)
}
