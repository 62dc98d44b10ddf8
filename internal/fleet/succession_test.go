package fleet

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func (s *server) restart(slowdown float64) { s.seconds, s.tokens, s.slowdown = 0, 0, slowdown }

func (r *rig) remove(s *server) {
	s.Retire()
	s.Replica = r.fleet.Replica(s.instance+"-gone", r.now)
	s.down = true
}

func revision(hash string) engine.Version { return engine.Version{Workload: "prod/m", Revision: hash} }

// roll replaces the servers one after another, each new one starting two minutes before its old one stops.
func (r *rig) roll(old []*server, edit func(*server)) (fresh []*server) {
	for _, s := range old {
		fresh = append(fresh, r.add(edit))
		r.run(2 * time.Minute)
		r.remove(s)
	}
	return fresh
}

func (r *rig) addMany(count int, edit func(*server)) (servers []*server) {
	for range count {
		servers = append(servers, r.add(edit))
	}
	return servers
}

func (r *rig) wantRollouts(t *testing.T, ratios ...float64) []Rollout {
	t.Helper()
	got := r.fleet.Outlook().Rollouts
	if !slices.EqualFunc(got, ratios, func(r Rollout, want float64) bool { return math.Abs(r.Slowdown-want) < 0.02 }) {
		t.Fatalf("got %+v, want the ratios %v", got, ratios)
	}
	return got
}

func TestASlowerRestartLastsHidesNoLaterTroubleAndEndsWithARollback(t *testing.T) {
	r := newRig()
	s := r.add(nil)
	r.run(time.Hour)
	s.restart(1.4)
	restarted := r.now
	r.run(10 * time.Hour)
	f := s.want(t, verdict.Contended, verdict.SinceRestart).Finding
	if math.Abs(f.Ratio-1.4) > 0.02 || f.Reference != verdict.BeforeRestart || f.Onset.Sub(restarted).Abs() > time.Minute {
		t.Errorf("got %+v", f)
	}
	s.slowdown = 1.4 * 1.3
	r.run(5 * time.Minute)
	if f := s.want(t, verdict.Contended, verdict.SinceRestart, verdict.SlowDecode).Finding; math.Abs(f.Ratio-1.3) > 0.02 {
		t.Errorf("the later trouble is %+v", f)
	}
	s.slowdown = 1.4
	r.run(5 * time.Minute)
	s.restart(1)
	r.run(3 * time.Minute)
	s.want(t, verdict.Healthy, verdict.SinceRestart, verdict.SlowDecode, verdict.SinceRestart)
	r.run(10 * time.Minute)
	s.slowdown = 1.3
	r.run(3 * time.Minute)
	s.want(t, verdict.Contended, verdict.SinceRestart, verdict.SlowDecode, verdict.SinceRestart, verdict.SlowDecode)
	r.wantRollouts(t, 1.4, 1/1.4)
}

func TestARestartIsBlamedOnlyForWhatCameWithIt(t *testing.T) {
	for name, c := range map[string]struct {
		play func(*rig, *server)
		want []verdict.Cause
	}{
		"slow before it": {func(r *rig, s *server) {
			s.slowdown = 1.4
			r.run(5 * time.Minute)
			s.restart(1.4)
		}, []verdict.Cause{verdict.SlowDecode}},
		"slow well after it": {func(r *rig, s *server) {
			s.restart(1)
			r.run(5 * time.Minute)
			s.slowdown = 1.4
		}, []verdict.Cause{verdict.SlowDecode}},
		"slower again at the next": {func(r *rig, s *server) {
			s.restart(1.4)
			r.run(20 * time.Minute)
			s.restart(2)
		}, []verdict.Cause{verdict.SinceRestart}},
		"slower at its return from a long absence": {func(r *rig, s *server) {
			s.Retire()
			r.now = r.now.Add(time.Hour)
			s.restart(1.4)
		}, []verdict.Cause{verdict.SinceRestart}},
		"slower after a gap with no restart": {func(r *rig, s *server) {
			s.Retire()
			r.now, s.slowdown = r.now.Add(time.Hour), 1.4
		}, []verdict.Cause{verdict.SlowDecode}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			s := r.add(nil)
			r.run(time.Hour)
			c.play(r, s)
			r.run(10 * time.Minute)
			s.want(t, verdict.Contended, c.want...)
		})
	}
}

func TestASlowerVersionIsStoredAndAResetAcceptsIt(t *testing.T) {
	r := newRig()
	s := r.add(nil)
	r.run(time.Hour)
	s.restart(1.4)
	r.run(20 * time.Minute)

	next := newRig()
	again := next.add(func(s *server) { s.slowdown = 1.4 })
	again.Restore(s.Baselines(), next.now)
	next.run(time.Minute)
	again.want(t, verdict.Contended, verdict.SinceRestart)
	again.Reset(next.now)
	next.run(10 * time.Minute)
	again.want(t, verdict.Healthy, verdict.SinceRestart)
}

func TestARolloutIsHeldToItsPredecessors(t *testing.T) {
	for name, c := range map[string]struct {
		named             bool
		slowdown, cache   float64
		want              verdict.State
		hardware          HardwareChange
		unknownBeforehand bool
	}{
		"slower":                     {named: true, slowdown: 1.35, cache: 390_000, want: verdict.Contended},
		"slower, with no revision":   {slowdown: 1.35, cache: 400_000, want: verdict.Contended},
		"faster":                     {named: true, slowdown: 0.75, cache: 400_000, want: verdict.Healthy},
		"slower on other hardware":   {named: true, slowdown: 1.35, cache: 200_000, want: verdict.Healthy, hardware: HardwareChanged},
		"slower on unknown hardware": {named: true, slowdown: 1.35, want: verdict.Healthy, hardware: HardwareUnknown, unknownBeforehand: true},
	} {
		t.Run(name, func(t *testing.T) {
			version := func(hash string) engine.Version { return map[bool]engine.Version{true: revision(hash)}[c.named] }
			r := newRig()
			old := r.addMany(6, func(s *server) {
				s.version = version("7d9f8c6b5")
				if c.unknownBeforehand {
					s.cacheSize = 0
				}
			})
			r.run(time.Hour)
			upgrade := func(s *server) {
				s.version, s.slowdown, s.cacheSize, s.streams = version("5c4b7f9d8"), c.slowdown, c.cache, 13
			}
			fresh := r.roll(old, upgrade)
			r.run(3 * time.Hour)
			fresh = append(fresh, r.add(upgrade))
			r.run(10 * time.Minute)
			for _, s := range old {
				if s.troubles() != nil {
					t.Errorf("an old replica had %v", s.troubles())
				}
			}
			for _, s := range fresh {
				s.want(t, c.want, map[verdict.State][]verdict.Cause{verdict.Contended: {verdict.SinceRestart}}[c.want]...)
			}
			got := r.wantRollouts(t, c.slowdown)[0]
			if got.Hardware != c.hardware || strings.Contains(got.Summary, "hardware") != (c.hardware != "") || c.named && got.ToVersion != "5c4b7f9d8" {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAPodThatIsReplacedWithinAVersionIsNoRollout(t *testing.T) {
	for replicas, want := range map[int]verdict.Cause{1: verdict.SinceRestart, 3: verdict.SlowerThanPeers} {
		r := newRig()
		old := r.addMany(replicas, func(s *server) { s.version = revision("a") })
		r.run(time.Hour)
		r.remove(old[0])
		s := r.add(func(s *server) { s.version, s.slowdown = revision("a"), 1.4 })
		r.run(10 * time.Minute)
		s.want(t, verdict.Contended, want)
		r.wantRollouts(t)
	}
}

func TestARollbackIsARolloutAndOldOnesStayWithinABound(t *testing.T) {
	r := newRig()
	servers := r.addMany(1, func(s *server) { s.version = revision("a") })
	var want []float64
	for i := range 2 * maxReleases {
		r.run(20 * time.Minute)
		servers = r.roll(servers, func(s *server) { s.version, s.slowdown = revision([]string{"b", "a"}[i%2]), []float64{1.1, 1}[i%2] })
		want = append(want, []float64{1.1, 1 / 1.1}[i%2])
	}
	r.run(20 * time.Minute)
	r.wantRollouts(t, want...)
	if kept := len(r.fleet.ledger.sorted()[0].releases); kept > maxReleases+3 { // the present one, its reference, and one that has gone since the last start
		t.Errorf("%d releases are kept", kept)
	}
}

func TestVersionsThatNeverMetTheSameLoadGetNoRatio(t *testing.T) {
	r := newRig()
	old := r.addMany(1, func(s *server) { s.version = revision("a") })
	r.run(time.Hour)
	r.roll(old, func(s *server) { s.version, s.streams = revision("b"), 60 })
	r.run(time.Hour)
	if got := r.wantRollouts(t, 0)[0]; !strings.Contains(got.NotCompared, "same load") || !strings.HasPrefix(got.Summary, "Not compared") {
		t.Errorf("got %+v", got)
	}
}

func TestATenantIsNoPartOfAVersionsPace(t *testing.T) {
	r := newRig()
	old := r.addMany(1, func(s *server) { s.version = revision("a") })
	r.run(time.Hour)
	s := r.roll(old, func(s *server) { s.version = revision("b") })[0]
	r.run(time.Hour)
	s.slowdown = 1.5
	r.run(time.Hour)
	r.wantRollouts(t, 1)
}

func TestARestartThatIsALittleSlowerTakesNoBlameForALaterTenant(t *testing.T) {
	r := newRig()
	s := r.add(nil)
	r.run(time.Hour)
	s.restart(1.15)
	r.run(time.Hour)
	s.slowdown = 1.6
	r.run(10 * time.Minute)
	s.want(t, verdict.Contended, verdict.SlowDecode)
}

func TestARollbackEndsItAtALoadThatThePastHasNotMet(t *testing.T) {
	r := newRig()
	s := r.add(nil)
	r.run(time.Hour)
	s.restart(1.4)
	r.run(time.Hour)
	s.streams = 60
	r.run(2 * time.Hour)
	s.restart(1)
	r.run(10 * time.Minute)
	s.want(t, verdict.Healthy, verdict.SinceRestart)
}

func TestAVersionHandsOnItsOwnCurveOnceThatHasSettled(t *testing.T) {
	r := newRig()
	servers := r.addMany(1, func(s *server) { s.version = revision("a") })
	r.run(time.Hour)
	servers = r.roll(servers, func(s *server) { s.version, s.streams = revision("b"), 60 })
	r.run(2 * time.Hour)
	servers = r.roll(servers, func(s *server) { s.version, s.streams, s.slowdown = revision("c"), 60, 1.35 })
	r.run(10 * time.Minute)
	servers[0].want(t, verdict.Contended, verdict.SinceRestart)
}

func TestOnlyATruePredecessorCounts(t *testing.T) {
	slowGPU := func(v engine.Version, cache float64) func(*server) {
		return func(s *server) { s.version, s.slowdown, s.cacheSize = v, 1.5, cache }
	}
	other := engine.Version{Workload: "prod/other", Revision: "k"}
	for name, c := range map[string]struct {
		play     func(r *rig, old []*server) (suspect *server)
		rollouts []float64
	}{
		"two kinds of GPU roll together": {func(r *rig, _ []*server) *server {
			slow := r.addMany(1, slowGPU(revision("a"), 398_000))
			r.run(time.Hour)
			return r.roll(slow, slowGPU(revision("b"), 398_000))[0]
		}, []float64{1}},
		"another workload starts as one scales in": {func(r *rig, old []*server) *server {
			r.remove(old[0])
			r.run(10 * time.Minute)
			return r.add(slowGPU(other, 398_000))
		}, nil},
		"one workload rolls beside another": {func(r *rig, old []*server) *server {
			s := r.add(slowGPU(other, 200_000))
			r.run(5 * time.Hour)
			for _, s := range old {
				r.remove(s)
			}
			r.run(5 * time.Minute)
			r.addMany(2, func(s *server) { s.version = revision("b") })
			return s
		}, []float64{1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			old := r.addMany(2, func(s *server) { s.version = revision("a") })
			r.run(time.Hour)
			suspect := c.play(r, old)
			r.run(time.Hour)
			suspect.want(t, verdict.Healthy)
			r.wantRollouts(t, c.rollouts...)
		})
	}
}

func TestNeitherAnAutoscalerNorACrashLoopHidesOrMakesARollout(t *testing.T) {
	r := newRig()
	steady := r.addMany(3, nil)
	r.run(time.Hour)
	for range maxReleases + 3 {
		extra := r.add(nil)
		r.run(10 * time.Minute)
		r.remove(extra)
		r.run(10 * time.Minute)
	}
	r.wantRollouts(t)
	for range 2 * maxReleases {
		for _, s := range steady {
			s.restart(1.4)
		}
		r.run(20 * time.Second)
	}
	r.run(time.Hour)
	r.wantRollouts(t, 1.4)
}

func TestAWideIntervalIsNotCalledTheSame(t *testing.T) {
	for want, interval := range map[string][2]float64{"too uneven to tell": {0.76, 1.05}, "about the same": {0.88, 1.02}, "10% faster": {0.76, 0.99}} {
		if got := change(0.9, interval, "slower", "faster"); !strings.HasPrefix(got, want) {
			t.Errorf("%v: got %q, want %q", interval, got, want)
		}
	}
}
