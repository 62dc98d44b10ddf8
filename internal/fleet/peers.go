package fleet

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	// maxPeers bounds the curves that one sample is held against.
	maxPeers = 7
	// A round of comparison takes a window and this many tokens.
	roundTokens = 200
	// roundsToBlame slow rounds in a row name a replica, and roundsToClear normal ones clear it.
	roundsToBlame, roundsToClear = 3, 2
	// staleWindows without a comparison end what the rounds have shown.
	staleWindows = 15
	// A peer has met a load that is at most metRatio times its heaviest of about the last metWindows.
	metRatio, metWindows = 1.25, 24 * 60
)

// heaviest is the most load that a replica has met lately.
type heaviest struct{ streams, tokenRate float64 }

func (h *heaviest) note(s *load.Sample, window time.Duration) {
	keep := math.Exp(-s.Span / (metWindows * window.Seconds()))
	h.streams, h.tokenRate = max(keep*h.streams, s.Streams), max(keep*h.tokenRate, s.Streams/s.Pace())
}

// covers goes by throughput too, since at the same demand a slow replica holds more streams.
func (h *heaviest) covers(s *load.Sample) bool {
	return s.Streams <= metRatio*h.streams || s.Streams/s.Pace() <= h.tokenRate
}

// compare holds a sample against the curves of peers, and takes the verdict of their majority.
func (m *model) compare(s *load.Sample) {
	type opinion struct{ ratio, cautious float64 }
	opinions := make([]opinion, 0, maxPeers)
	m.heaviest.note(s, m.window())
	members := m.group.members
	self := slices.Index(members, m)
	for i := 1; i < len(members) && len(opinions) < maxPeers; i++ {
		peer := members[(self+i)%len(members)]
		// A peer that is slower than its own curve may share the reason with this one.
		if len(peer.own) > 0 && peer.own[0].State == verdict.Contended || !peer.heaviest.covers(s) {
			continue
		}
		if ratio, cautious, ok := peer.detector.Compare(s); ok && ratio > 0 {
			opinions = append(opinions, opinion{ratio, cautious})
		}
	}
	if len(opinions) == 0 {
		return
	}
	slices.SortFunc(opinions, func(a, b opinion) int { return cmp.Compare(a.ratio, b.ratio) })
	median := opinions[(len(opinions)-1)/2]
	m.peers.open.add(round{
		from: s.At.Add(-time.Duration(s.Span * float64(time.Second))), to: s.At,
		tokens: s.Tokens, seconds: s.Seconds, expected: s.Seconds / median.ratio, cautious: s.Tokens * median.cautious,
	})
}

// round sums up the comparisons of some time.
type round struct {
	from, to time.Time
	// expected is the seconds that the peers would have taken, and cautious the sum over tokens of the ratio with every doubt allowed for.
	tokens, seconds, expected, cautious float64
}

func (r *round) add(later round) {
	r.from, r.to = cmp.Or(r.from, later.from), later.to
	r.tokens += later.tokens
	r.seconds += later.seconds
	r.expected += later.expected
	r.cautious += later.cautious
}

func (r *round) ratio() float64 { return r.seconds / r.expected }

// isSurelyOver says whether the ratio passes a bar even where the peers have not met such a load.
func (r *round) isSurelyOver(bar float64) bool { return min(r.ratio(), r.cautious/r.tokens) >= bar }

// peerTest decides whether a replica is slower than its peers.
type peerTest struct {
	open   round
	rounds []round // the last few, oldest first
	recent round   // their sum

	found        bool
	onset, ended time.Time
}

func halfWay(threshold float64) float64 { return (1 + threshold) / 2 }

func (t *peerTest) judge(now time.Time, window time.Duration, threshold float64) {
	if last := cmp.Or(t.open.to, t.recent.to); !last.IsZero() && now.Sub(last) > staleWindows*window {
		*t = peerTest{ended: last}
	}
	// Scrapes jitter, so a round may end a little early.
	if t.open.tokens < roundTokens || t.open.to.Sub(t.open.from) < window*9/10 {
		return
	}
	t.rounds = append(slices.Delete(t.rounds, 0, max(len(t.rounds)+1-roundsToBlame, 0)), t.open)
	t.open, t.recent = round{}, round{}
	for _, r := range t.rounds {
		t.recent.add(r)
	}
	if len(t.rounds) < roundsToBlame {
		return
	}
	slow := func(r round) bool { return r.ratio() >= halfWay(threshold) }
	switch last := t.rounds[len(t.rounds)-roundsToClear:]; {
	case t.found && !slices.ContainsFunc(last, slow):
		t.found, t.ended = false, last[0].from
	case !t.found && t.recent.ratio() >= threshold && !slices.ContainsFunc(t.rounds, func(r round) bool { return !r.isSurelyOver(halfWay(threshold)) }):
		t.found, t.onset = true, t.recent.from
	}
}

// ratio is the recent pace over the peers'. Beyond the load that they have met, a high one is given only with a verdict.
func (t *peerTest) ratio(threshold float64) (ratio float64, known bool) {
	if t.recent.tokens == 0 {
		return 0, false
	}
	ratio = t.recent.ratio()
	return ratio, t.found || ratio < threshold || t.recent.isSurelyOver(halfWay(threshold))
}

// blame turns the detector's finding into that of the peers.
func (t *peerTest) blame(f *verdict.Finding) {
	last := &t.rounds[len(t.rounds)-1]
	f.State, f.Cause, f.Reference = verdict.Contended, verdict.SlowerThanPeers, verdict.Peers
	f.Onset, f.Recovered = t.onset, t.onset
	f.Pace, f.Expected, f.Ratio = last.seconds/last.tokens, last.expected/last.tokens, last.ratio()
}

// recovered is when the evidence ended, if it has, and else now.
func (t *peerTest) recovered(now time.Time) time.Time {
	if t.found {
		return now
	}
	return cmp.Or(t.ended, now)
}
