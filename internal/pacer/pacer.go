// Package pacer spaces out work that is not urgent. On few cores, one long
// piece of it would hold up tokens, and the gap would count as the server's.
package pacer

import "time"

// Each stretch of work is followed by a rest, so that it takes at most an eighth of a core.
// The rest is what Go's timers give an idle process anyway; only a busy one would wake sooner.
const (
	stretch = 150 * time.Microsecond
	rest    = time.Millisecond
)

// Pacer is for one goroutine. Its zero value starts at its first Step.
type Pacer struct{ rested time.Time }

// Step rests if a stretch of work has been done. It sleeps, as yielding would not free the core.
func (p *Pacer) Step() {
	if p.rested.IsZero() {
		p.rested = time.Now()
	} else if time.Since(p.rested) >= stretch {
		time.Sleep(rest)
		p.rested = time.Now()
	}
}
