package load

import (
	"math"
)

// exposure is the load over a stretch of time. The upstream keeps a running
// total, so that any stretch is the difference of two readings.
type exposure struct {
	seconds float64
	// These are integrals over time. unsure is that of the streams which may run as well.
	streams, context, unsure float64
	// sameModel is that of one model's streams. It is 0 in the upstream's total.
	sameModel float64
	// These are the times in which a request was queued, and in which a call that shows nothing was.
	queued, blurred float64

	prefills prefills
}

// prefills is prompt work, with the time that it takes when it does not wait.
type prefills struct {
	Prompts
	seconds float64
}

func onePrompt(tokens, seconds float64) prefills {
	return prefills{Prompts{Count: 1, Tokens: tokens, Squares: tokens * tokens}, seconds}
}

func (p *prefills) add(other prefills, sign float64) {
	p.Count += sign * other.Count
	p.Tokens += sign * other.Tokens
	p.Squares += sign * other.Squares
	p.seconds += sign * other.seconds
}

func (e *exposure) add(other *exposure, sign float64) {
	e.seconds += sign * other.seconds
	e.streams += sign * other.streams
	e.context += sign * other.context
	e.unsure += sign * other.unsure
	e.sameModel += sign * other.sameModel
	e.queued += sign * other.queued
	e.blurred += sign * other.blurred
	e.prefills.add(other.prefills, sign)
}

func (e exposure) since(from *exposure) exposure {
	e.add(from, -1)
	return e
}

func (e *exposure) occupancy() Occupancy {
	if e.seconds <= 0 {
		return Occupancy{}
	}
	return Occupancy{e.streams / e.seconds, e.sameModel / e.seconds, max(e.context/e.seconds, 0)}
}

// upstream is everything in flight, whatever its model.
type upstream struct {
	total exposure // total.seconds is the tracker's clock

	// streams counts the choices that run, and context the tokens that they hold.
	streams, context float64
	// blind counts those of them that show nothing.
	blind float64
	// abandoned counts the requests that left a queue, and that the server may still run. It fades.
	abandoned, linger float64
	// waiting sums the prompts that are not prefilled yet.
	waiting prefills
	// blindUntil is when the prompts of the blind calls that run should be prefilled.
	blindUntil float64
	// lastEnd is when a request last ended.
	lastEnd float64

	// The rest is as of the last census.

	// longestPrefill is the time that the longest waiting prompt needs.
	longestPrefill  float64
	queued, blurred bool
}

// advance moves the clock on, never back.
func (u *upstream) advance(now float64) {
	t := &u.total
	dt := now - t.seconds
	if dt <= 0 {
		return
	}
	t.seconds = now
	t.streams += u.streams * dt
	t.context += u.context * dt
	if u.queued {
		t.queued += dt
		if u.blurred {
			t.blurred += dt
		}
	}
	if u.abandoned > 0 {
		gone := u.abandoned * -math.Expm1(-dt/u.linger)
		t.unsure += gone * u.linger
		u.abandoned -= gone
		if u.abandoned < 0.01 {
			u.abandoned = 0
		}
	}
}

// level is a count with its integral over time.
type level struct{ value, integral, at float64 }

func (v *level) read(now float64) float64 { return v.integral + v.value*(now-v.at) }

func (v *level) add(now, change float64) {
	v.integral, v.at = v.read(now), now
	v.value += change
}
