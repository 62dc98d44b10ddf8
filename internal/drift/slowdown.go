package drift

import (
	"math"
	"slices"
)

const (
	// maxRatio bounds what one sample can add to a verdict.
	maxRatio = 3
	// memoryWindows is how far back sparse traffic is pooled.
	memoryWindows = 15
	// enoughRequests is the least that a ratio rests on.
	enoughRequests = 5
	// standardErrors is how far from normal a ratio must be. Tens of thousands
	// of windows are tested each month.
	standardErrors = 4
	// surprise is the same bar for the share of slow requests, as minus the log of its chance.
	surprise = 12
	// leastSlowShare keeps a few slow clients, or one slow backend, from being a verdict.
	leastSlowShare = 0.4
	// maxRequestsPerStep reflects that streams which run together share their luck.
	maxRequestsPerStep = 8
	clearWindows       = 2
)

// tally sums the readings of a stretch of time.
type tally struct {
	at                       float64 // its end
	requests, slow           float64
	weight, weightSquared    float64
	ratio, bounded, cautious float64 // weighted sums
	pace, streams, novelty   float64
}

func (t *tally) add(other *tally) {
	t.requests += other.requests
	t.slow += other.slow
	t.weight += other.weight
	t.weightSquared += other.weightSquared
	t.ratio += other.ratio
	t.bounded += other.bounded
	t.cautious += other.cautious
	t.pace += other.pace
	t.streams += other.streams
	t.novelty += other.novelty
}

func (t *tally) mean(sum float64) float64 { return sum / t.weight }

// extrapolated says whether the load was well beyond the known.
func (t *tally) extrapolated() bool { return t.mean(t.novelty) >= 1.5 }

// standardError is that of the tally's ratio on a server as noisy as the fit's.
func (t *tally) standardError(f *fit) float64 {
	if f == nil {
		return 0
	}
	perSample := max(t.weightSquared/(t.weight*t.weight), 1/t.requests, f.meanWeight/t.weight)
	return math.Sqrt(f.variance * (perSample + 1/f.requests))
}

// widespread says whether too many requests were slow for chance, given their usual share.
func (t *tally) widespread(usual float64) bool {
	share := min(t.slow/t.requests, 0.999)
	divergence := share*math.Log(share/usual) + (1-share)*math.Log((1-share)/(1-usual))
	return share >= max(leastSlowShare, usual) && t.requests*divergence >= surprise
}

// standard is what a slowdown is held against.
type standard struct {
	window, threshold float64
	// fit, which may be nil, tells the noise.
	fit *fit
	// slowShare is the usual share of slow requests.
	slowShare float64
}

func halfWay(threshold float64) float64 { return (1 + threshold) / 2 }

// vote says whether a reading is half way from the level to the threshold. One
// that is, but can be excused, says little either way, and has a small share.
func (r reading) vote(threshold, level float64) (slow bool, share float64) {
	slow = r.ratio >= level*halfWay(threshold)
	if slow && r.cautious < level {
		return false, 0.125
	}
	return slow, 1
}

// slowShare learns the share of requests that are slow when all is well.
type slowShare struct {
	proven mean
	// The newest votes wait, since they may be the start of a slowdown.
	newer, older mean
}

func (s *slowShare) add(slow bool, requests float64) {
	const memory = 2000 // requests
	if s.newer.add(oneIf(slow), requests); s.newer.weight < enoughRequests {
		return
	}
	s.proven.fade(1 - s.older.weight/memory)
	s.proven.add(s.older.or(0), s.older.weight)
	s.newer, s.older = mean{}, s.newer
}

func (s *slowShare) distrust() { s.newer, s.older = mean{}, mean{} }

// usual is at least one slow request in twenty.
func (s *slowShare) usual() float64 { return clamp((s.proven.sum+0.5)/(s.proven.weight+10), 0.05, 0.5) }

// slowdown decides whether decode is slower than the visible load explains.
type slowdown struct {
	open   tally
	closed []tally // oldest first

	found   bool
	foundAt float64
	// suspended means that the model fell idle while found. Its next requests decide.
	suspended bool
	// worst is the highest ratio since then, which fades over ten windows.
	worst float64
	// recent is the shortest stretch that is long enough to judge, or the one that raised the verdict.
	recent tally
	// doubt says that the recent pace may be too slow, so it must not be learned.
	doubt bool
}

func (s *slowdown) add(sample *sample, r reading, threshold float64) {
	// A load far beyond the known says little.
	slow, share := r.vote(threshold, 1)
	w := share * r.weight / (r.novelty * r.novelty)
	bound := max(maxRatio, 2*threshold)
	requests := share * sample.requests
	s.open.add(&tally{
		requests: requests, slow: oneIf(slow) * requests, weight: w, weightSquared: w * w,
		ratio: w * r.ratio, bounded: w * min(r.ratio, bound), cautious: w * min(r.cautious, bound),
		pace: w * sample.terms[termPace], streams: w * sample.terms[termStreams], novelty: w * r.novelty,
	})
}

// judge ends a step.
func (s *slowdown) judge(now float64, by standard) {
	window, threshold, f := by.window, by.threshold, by.fit
	if s.open.weight > 0 {
		if s.suspended {
			if s.suspended, s.found = false, s.open.mean(s.open.bounded) >= halfWay(threshold); !s.found {
				s.closed = s.closed[:0]
			}
		}
		s.open.at = now
		if s.open.requests > maxRequestsPerStep {
			s.open.slow *= maxRequestsPerStep / s.open.requests
			s.open.requests = maxRequestsPerStep
		}
		s.closed = append(s.closed, s.open)
		s.open = tally{}
	}
	s.dropBefore(now - memoryWindows*window)
	if s.suspended = s.suspended && len(s.closed) > 0; s.suspended {
		return
	}
	margin := threshold - 1
	s.recent, _ = s.latest(now, window, enoughRequests)
	newest, older := s.latest(now, window/2, enoughRequests/2.0)
	s.doubt = s.recent.weight > 0 && s.recent.mean(s.recent.bounded) >= 1+margin/2+s.recent.standardError(f) &&
		s.recent.mean(s.recent.cautious) >= 1 && s.recent.slow >= leastSlowShare*s.recent.requests
	if s.found {
		s.found = !s.cleared(now, by)
		return
	}
	if newest.weight == 0 || newest.mean(newest.bounded) < 1+margin/2 {
		return
	}
	// Look back for as long as it takes to be sure. Both the newest part and
	// the rest must be slow, so that one pause is not a verdict.
	var rest tally
	for i := older - 1; i >= 0; i-- {
		rest.add(&s.closed[i])
		whole := newest
		whole.add(&rest)
		if now-s.closed[i].at < 0.9*window || whole.requests < enoughRequests || rest.mean(rest.bounded) < 1+margin/2 {
			continue
		}
		ratio, cautious := whole.mean(whole.bounded), whole.mean(whole.cautious)
		noise := whole.standardError(f)
		if ratio >= max(threshold, 1+standardErrors*noise) && cautious >= 1+max(margin/2, standardErrors*noise/2) &&
			whole.widespread(by.slowShare) {
			s.found, s.foundAt, s.doubt, s.recent = true, now, true, whole
			s.closed = slices.Delete(s.closed, 0, i) // what came before must not clear it
			return
		}
	}
}

func (s *slowdown) suspend() { s.suspended, s.found = s.suspended || s.found, false }

func (s *slowdown) cleared(now float64, by standard) bool {
	margin, requests := by.threshold-1, float64(enoughRequests)
	if by.fit != nil {
		requests = clamp(9*by.fit.variance/(margin*margin), requests, 50)
	}
	t, _ := s.latest(now, clearWindows*by.window, requests)
	if t.weight > 0 {
		// The slowdown itself may take the load beyond the known, where any pace can
		// be excused. There it ends when the pace recovers.
		ratio, cautious := t.mean(t.ratio), t.mean(t.cautious)
		s.worst = max(ratio, s.worst+(ratio-s.worst)/(10*stepsPerWindow))
		excusable := t.mean(t.novelty) >= 1.75 && cautious < max(1, t.mean(t.bounded)/2)
		excused := excusable && ratio < s.worst/(1+0.75*margin)
		if t.mean(t.bounded) >= 1+0.6*margin && !excused {
			return false
		}
	}
	s.worst = 0
	s.dropBefore(now - by.window/2)
	return true
}

// latest sums the newest tallies until they span the time and hold the
// requests. It also returns how many tallies are older.
func (s *slowdown) latest(now, span, requests float64) (sum tally, older int) {
	older = len(s.closed)
	for older > 0 && (now-s.closed[older-1].at < span || sum.requests < requests) {
		older--
		sum.add(&s.closed[older])
	}
	return sum, older
}

func (s *slowdown) dropBefore(at float64) {
	n := 0
	for n < len(s.closed) && s.closed[n].at < at {
		n++
	}
	s.closed = slices.Delete(s.closed, 0, n)
}

// ratio is the recent unexplained ratio, if enough is known. Beyond known load a
// high one may be the error of the extrapolation, and is given only with a verdict.
func (s *slowdown) ratio(threshold float64) (float64, bool) {
	t := &s.recent
	if t.requests < enoughRequests/2.0 {
		return 0, false
	}
	ratio := t.mean(t.ratio)
	return ratio, s.found || ratio < threshold || !t.extrapolated()
}
