package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/profile"
	"github.com/tokenpace/tokenpace/internal/ui"
)

// Rollout is one version of a model giving way to another.
type Rollout struct {
	Model string `json:"model"`
	// At is when the first replica of the new version was seen.
	At          time.Time `json:"at"`
	FromVersion string    `json:"from_version"`
	ToVersion   string    `json:"to_version"`
	profile.Comparison
	// Hardware is set unless the two are known to have run on the same.
	Hardware HardwareChange `json:"hardware,omitempty"`
	Summary  string         `json:"summary"`
	// Current says that the new version still runs.
	Current bool `json:"-"`
}

// unnamed and a time stand for a version that has no name.
const unnamed = "started "

// HardwareChange says why a rollout's ratio may not be its version's doing.
type HardwareChange string

// The values of Rollout.Hardware.
const (
	HardwareChanged HardwareChange = "changed"
	HardwareUnknown HardwareChange = "unknown"
)

// Rollouts lists those of every model, oldest first.
func (l *Ledger) Rollouts() []Rollout {
	const stale = 0.02 // the share of new points from which a rollout is worked out again
	all := []Rollout{}
	for _, g := range l.sorted() {
		all = append(all, g.earlier...)
		for _, r := range g.releases {
			g.retell(r, stale)
			if r.isTold() {
				all = append(all, *r.told)
				all[len(all)-1].Current = r.live > 0
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Rollout) int { return a.At.Compare(b.At) })
	return all
}

func (r *release) points() (count int) {
	for _, k := range r.kinds {
		count += k.profile.Points()
	}
	return count
}

// wasBrief says that a release has gone with too little work to compare, as in a crash loop.
func (r *release) wasBrief() bool {
	const enough = 10
	return r.live == 0 && r.points() < enough
}

// reference is the release that it is held against: the last before it that was not brief, if there is one.
func (r *release) reference() *release {
	old := r.from
	for old != nil && old.from != nil && old.wasBrief() {
		old = old.from
	}
	return old
}

// isTold leaves out a restart that came to nothing.
func (r *release) isTold() bool { return r.told != nil && (r.IsNamed() || !r.wasBrief()) }

// retell compares a release with the one that it replaced, if its points have grown by more than a share.
func (g *lineage) retell(r *release, share float64) {
	if r.from == nil || r.told != nil && float64(r.points()) <= (1+share)*float64(r.toldPoints) {
		return
	}
	old := r.reference()
	pairs, change := pairsOf(old, r)
	r.told = &Rollout{
		Model: g.model, At: r.first, FromVersion: old.nameBeside(r), ToVersion: r.nameBeside(old),
		Comparison: profile.Compare(pairs...), Hardware: change,
	}
	r.told.word()
	r.toldPoints = r.points()
}

// pairsOf holds like hardware against like. Where the two have none in common, it holds all of one against all of the other.
func pairsOf(old, r *release) (pairs []profile.Pair, change HardwareChange) {
	for _, k := range r.kinds {
		if before := old.kindLike(k.hardware); before != nil && (k.isKnown() || k.only != "") {
			pairs = append(pairs, profile.Pair{Reference: &before.profile, Other: &k.profile})
		}
	}
	if pairs != nil {
		return pairs, ""
	}
	change = HardwareChanged
	pool := func(r *release) *profile.Profile {
		all := &profile.Profile{}
		for _, k := range r.kinds {
			all.Merge(&k.profile)
			// A baseline id names the hardware and the engine at once.
			if !k.isKnown() || k.engine == "" {
				change = HardwareUnknown
			}
		}
		return all
	}
	pairs = []profile.Pair{{Reference: pool(old), Other: pool(r)}}
	return pairs, change
}

// kindLike gives the kind with a similar KV cache, and of several the nearest; nil for none.
func (r *release) kindLike(on hardware) (nearest *kind) {
	distance := func(k *kind) float64 { return math.Abs(k.cacheSize - on.cacheSize) }
	for _, k := range r.kinds {
		if k.matches(on, similarCache) && (nearest == nil || distance(k) < distance(nearest)) {
			nearest = k
		}
	}
	return nearest
}

// nameBeside has as much as tells the release from another.
func (r *release) nameBeside(other *release) string {
	switch {
	case !r.IsNamed():
		return unnamed + r.first.UTC().Format(time.RFC3339)
	case r.Label != other.Label && r.Label != "":
		return r.Label
	case r.Workload != other.Workload && r.Revision != "":
		return strings.TrimPrefix(r.Workload+"-"+r.Revision, "-")
	}
	return cmp.Or(r.Revision, r.Label)
}

// Headline names the model, the versions and the time in a zone.
func (r *Rollout) Headline(zone *time.Location) string {
	at := r.At.In(zone)
	when := at.Format("Jan 2, ") + ui.Clock(at)
	if strings.HasPrefix(r.ToVersion, unnamed) {
		return ui.Name(r.Model) + " was restarted or replaced on " + when
	}
	return fmt.Sprintf("%s went from %s to %s on %s", ui.Name(r.Model), r.FromVersion, r.ToVersion, when)
}

func (r *Rollout) word() {
	r.Summary = Change(&r.Comparison)
	switch {
	case r.Slowdown == 0:
	case r.Hardware == HardwareChanged:
		r.Summary += " The hardware changed too."
	case r.Hardware == HardwareUnknown && IsClear(&r.Comparison):
		r.Summary += " Nothing shows whether the hardware is the same."
	}
}

// IsClear says whether a comparison's change of pace is more than chance, and large enough to be felt.
func IsClear(c *profile.Comparison) bool { return isClear(c.Slowdown, c.SlowdownInterval) }

func isClear(ratio float64, interval [2]float64) bool {
	const felt = 0.03
	return ratio > 0 && (interval[0] > 1 || interval[1] < 1) && math.Abs(ratio-1) >= felt
}

// Change words a comparison as a sentence.
func Change(c *profile.Comparison) string {
	if c.Slowdown == 0 {
		return "Not compared: " + c.NotCompared + "."
	}
	text := "At equal load, decode is " + change(c.Slowdown, c.SlowdownInterval, "slower", "faster")
	if c.TTFTRatio > 0 {
		text += ", and TTFT is " + change(c.TTFTRatio, c.TTFTInterval, "longer", "shorter")
	}
	return text + "."
}

func change(ratio float64, interval [2]float64, more, less string) string {
	const wide = 1.25
	var size string
	switch clear := isClear(ratio, interval); {
	case !clear && interval[1] > wide*interval[0]:
		size = "too uneven to tell"
	case !clear:
		size = "about the same"
	case ratio > 1:
		size = fmt.Sprintf("%.0f%% %s", 100*(ratio-1), more)
	default:
		size = fmt.Sprintf("%.0f%% %s", 100*(1-ratio), less)
	}
	return size + " (" + Interval(interval) + ")"
}

// Interval writes that of a ratio.
func Interval(interval [2]float64) string {
	return ui.Ratio(interval[0]) + " to " + ui.Ratio(interval[1])
}
