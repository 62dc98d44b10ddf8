package load

import (
	"slices"

	"github.com/tokenpace/tokenpace/internal/request"
)

const ledgerSize = 2048

// ledger corrects samples for prompts whose cached tokens were a guess. A server
// names them only when the request ends, so the samples that met such a prompt
// wait for that, or for a limited time.
type ledger struct {
	// entries is a ring with a place for each prompt, made when the first is a guess.
	entries []entry
	// next is the next place. Those before settled change no more.
	next, settled int
	held          []heldSample
}

type entry struct {
	at   float64
	open bool
	// correction is the prompt's work less the guess. Once settled, it sums all up to here.
	correction prefills
}

// heldSample met the prompts from one place up to another.
type heldSample struct {
	Sample
	from, to int
}

func (l *ledger) at(place int) *entry { return &l.entries[(place+ledgerSize)%ledgerSize] }

// enter gives a prompt its place.
func (l *ledger) enter(now float64, guess bool) int {
	if guess && l.entries == nil {
		l.entries = make([]entry, ledgerSize)
	}
	if l.entries == nil {
		return -1
	}
	if l.next-l.settled >= ledgerSize/2 {
		l.settleNext()
	}
	*l.at(l.next) = entry{at: now, open: guess}
	l.next++
	return l.next - 1
}

func (l *ledger) settleNext() {
	l.at(l.settled).correction.add(l.at(l.settled-1).correction, 1)
	l.settled++
}

// hold keeps a sample that met the prompts from the given place on, if any may be a guess.
func (l *ledger) hold(s *Sample, from int) bool {
	if l.entries != nil {
		emit(&l.held, &heldSample{*s, min(from, l.next), l.next})
	}
	return l.entries != nil
}

// release passes on the samples whose prompts have all ended, or were booked before the given time.
func (l *ledger) release(before float64, samples *[]Sample) {
	for l.settled < l.next && (!l.at(l.settled).open || l.at(l.settled).at < before) {
		l.settleNext()
	}
	done := 0
	for ; done < len(l.held) && l.held[done].to <= l.settled; done++ {
		h := &l.held[done]
		if from := max(h.from, l.next-ledgerSize+1); from < h.to {
			correction := l.at(h.to - 1).correction
			correction.add(l.at(from-1).correction, -1)
			h.Prefilled.Tokens = max(h.Prefilled.Tokens+correction.Tokens, 0)
			h.Prefilled.Squares = max(h.Prefilled.Squares+correction.Squares, 0)
			h.PrefillTime = max(h.PrefillTime+correction.seconds, 0)
		}
		emit(samples, &h.Sample)
	}
	l.held = slices.Delete(l.held, 0, done)
}

// settle replaces the guess at a request's prompt by its usage.
func (t *Tracker) settle(r *Request, rec *request.Record) {
	l := &t.ledger
	if r.entry < l.settled || !l.at(r.entry).open {
		return
	}
	tokens := uncachedTokens(rec, r.mostUncached)
	correction := onePrompt(tokens, min(r.model.usual.prefill(tokens, r.work.seconds), r.work.seconds))
	correction.add(r.work, -1)
	*l.at(r.entry) = entry{correction: correction}
}
