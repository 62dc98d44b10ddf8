package phase

// server is what has been learned of how the upstream schedules, whatever the model.
type server struct {
	// lonelyStall: did other streams go on while one stalled?
	lonelyStall poll
	// overtaken: did a later request get its first token in an earlier step?
	overtaken poll
	// felt: did the streams slow down before a first token?
	felt poll
	// remote: did a request wait for several steps that were no slower for it?
	remote    poll
	scheduler scheduler
	// opensWithToken: did a reply's opening event come with the engine's first token, and not before?
	opensWithToken poll
	// watched says that a stream has been seen token by token.
	watched bool
	// restingPace is the timeline's pace when no stream was last waiting.
	restingPace float64

	// The latest t0 with a first token in the given step, and in those before it.
	servedStep             int
	servedNow, servedSince float64
}

// oneEngine says whether streams and prompts share their steps. They do not
// behind a load balancer, or where prompts are prefilled on other machines.
func (s *server) oneEngine() bool {
	return !s.lonelyStall.above(0.4) && (!s.overtaken.above(0.05) || s.felt.votes.Sum > 0.6*s.felt.votes.Weight)
}

// prefillsElsewhere says whether that is common, so that the shorter prompts, which show less, are prefilled elsewhere too.
func (s *server) prefillsElsewhere() bool { return s.remote.above(0.2) }

// noteGap takes a stream's gap and the one before, while other streams decode too.
func (s *server) noteGap(gap, previous float64, t *timeline) {
	const stallRatio, shortestStall = 1.5, 0.005
	if gap < stallRatio*max(previous, t.pace) || gap < t.pace+shortestStall {
		return
	}
	// The longest silence of the decoding streams, which a late token may trail by a few steps.
	const lookBack = 8
	silence, until := 0.0, t.at(t.newest).end
	for n := t.newest - 1; n >= max(0, t.newest-lookBack); n-- {
		if step := t.at(n); step.decoded || n == 0 || n == t.newest-lookBack {
			silence, until = max(silence, until-step.end), step.opened
			if t.at(t.newest).end-step.end >= gap {
				break
			}
		}
	}
	s.lonelyStall.vote(silence < 0.7*gap)
}

func (s *server) noteFirstToken(t0 float64, step int) {
	if step != s.servedStep {
		s.servedStep, s.servedSince = step, max(s.servedSince, s.servedNow)
	}
	s.servedNow = max(s.servedNow, t0)
	// Requests that come almost together may swap places on their way.
	const together = 0.025
	s.overtaken.vote(t0 < s.servedSince-together)
}
