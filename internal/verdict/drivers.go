package verdict

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tokenpace/tokenpace/internal/load"
)

// Driver is a label whose requests made most of the added work.
type Driver struct {
	Name, Value string
	Share       float64
}

// maxLabels bounds the labels that a ledger tells apart. The rest count as requests with none.
const maxLabels = 256

type label struct{ name, value string }

// ledger sums up the burden of some time, in all and for each label.
type ledger struct {
	seconds float64
	total   load.Burden
	byLabel map[label]load.Burden
}

func addBurden(to, b load.Burden, weight float64) load.Burden {
	return load.Burden{Prefill: to.Prefill + weight*b.Prefill, Tokens: to.Tokens + weight*b.Tokens, Held: to.Held + weight*b.Held}
}

func (l *ledger) book(key label, b load.Burden) {
	if l.byLabel == nil {
		l.byLabel = map[label]load.Burden{}
	}
	if sum, known := l.byLabel[key]; known || len(l.byLabel) < maxLabels {
		l.byLabel[key] = addBurden(sum, b, 1)
	}
}

// merge takes the labels in order, so that a full ledger keeps the same ones in each replay.
func (l *ledger) merge(other *ledger) {
	l.seconds += other.seconds
	l.total = addBurden(l.total, other.total, 1)
	for _, key := range other.labels() {
		l.book(key, other.byLabel[key])
	}
}

func (l *ledger) labels() []label {
	return slices.SortedFunc(maps.Keys(l.byLabel), func(a, b label) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.value, b.value))
	})
}

// fade also makes room, at the cost of the labels that have next to no share.
func (l *ledger) fade(keep float64) {
	l.seconds *= keep
	l.total = addBurden(load.Burden{}, l.total, keep)
	for key, b := range l.byLabel {
		l.byLabel[key] = addBurden(load.Burden{}, b, keep)
		if b.Tokens*maxLabels < l.total.Tokens && b.Prefill*maxLabels <= l.total.Prefill {
			delete(l.byLabel, key)
		}
	}
}

// drivers finds whose requests have added the work of a trouble.
type drivers struct {
	// recent holds the last two windows, newest first, since a trouble is found only after it has begun.
	recent        [2]ledger
	usual, during ledger
	found         []Driver
}

// Charge takes the burden of a request that has ended.
func (d *Detector) Charge(c *load.Charge) {
	m := d.model(c.Model)
	if m == nil {
		return
	}
	l := &m.drivers.recent[0]
	l.total = addBurden(l.total, c.Burden, 1)
	for name, value := range c.Labels {
		l.book(label{name, value}, c.Burden)
	}
}

// workOf gives the part of a burden that matters to a cause; nil where the cause is no request's doing.
func workOf(cause Cause) func(load.Burden) float64 {
	switch cause {
	case CacheMisses, LongPrompts:
		return func(b load.Burden) float64 { return b.Prefill }
	case KVPressure:
		return func(b load.Burden) float64 { return b.Held }
	case OwnQueue, OwnPace:
		return func(b load.Burden) float64 { return b.Tokens }
	}
	return nil
}

// followDrivers follows a step of some seconds, and the verdict on it. Anew says that an episode has just begun.
func (m *model) followDrivers(seconds float64, anew bool) {
	d, work := &m.drivers, workOf(m.cause)
	if anew || work == nil {
		d.during = ledger{}
	}
	d.recent[0].seconds += seconds
	if d.recent[0].seconds >= m.window {
		if work != nil {
			d.during.merge(&d.recent[1])
		} else if m.held == nil && m.expense.warm {
			d.usual.fade(1 - 1/m.LongWindows)
			d.usual.merge(&d.recent[1])
		}
		d.recent = [2]ledger{1: d.recent[0]}
	}
	d.found = nil
	if work != nil && d.usual.seconds > 0 {
		var all ledger
		for _, l := range []*ledger{&d.during, &d.recent[1], &d.recent[0]} {
			all.merge(l)
		}
		d.found = all.drivers(&d.usual, work)
	}
}

// drivers gives, for each name, the value that made most of the work beyond the usual, if there is any other.
func (l *ledger) drivers(usual *ledger, work func(load.Burden) float64) (found []Driver) {
	// A label stands out from mostOfIt. The work must have grown by leastGrowth.
	const mostOfIt, nearlyAll, leastGrowth = 0.6, 0.9, 0.25
	scale := l.seconds / usual.seconds
	added := work(l.total) - scale*work(usual.total)
	if added <= leastGrowth*scale*work(usual.total) {
		return nil
	}
	for keys := l.labels(); len(keys) > 0; {
		var top label
		var most, grown, named float64
		for name := keys[0].name; len(keys) > 0 && keys[0].name == name; keys = keys[1:] {
			own := work(l.byLabel[keys[0]]) - scale*work(usual.byLabel[keys[0]])
			grown, named = grown+max(own, 0), named+own
			if own > most {
				top, most = keys[0], own
			}
		}
		// Requests with no such label have the rest.
		share := most / (grown + max(added-named, 0))
		alone := l.byLabel[top].Tokens >= l.total.Tokens
		// Where the others have grown at half its rate or more, it is only the largest.
		before := work(usual.byLabel[top]) / max(work(usual.total), math.SmallestNonzeroFloat64)
		largest := share < nearlyAll && (1-share)*before >= share*(1-before)/2
		if share >= mostOfIt && !alone && !largest {
			found = append(found, Driver{top.name, top.value, share})
		}
	}
	return found
}
