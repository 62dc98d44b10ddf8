package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokenpace/tokenpace/internal/profile"
	"github.com/tokenpace/tokenpace/internal/ui"
)

// SlowerError says that something is slower at equal load than a gate allows.
type SlowerError struct{ error }

// Gate returns a SlowerError if a rollout, or a comparison that was asked for, is slower than a ratio.
// It returns another error if nothing could be compared. The warnings say what a pass leaves open.
func (r *Report) Gate(ratio float64) (warnings []string, err error) {
	var slower, notCompared []string
	compared := false
	weigh := func(name string, c *profile.Comparison) {
		compared = compared || c.Slowdown > 0
		switch {
		case c.Slowdown == 0:
			notCompared = append(notCompared, name+" was not compared: "+c.NotCompared)
		case c.Slowdown > ratio:
			slower = append(slower, name+" takes "+ui.Ratio(c.Slowdown)+" as long for a token at equal load")
		case c.TTFTExceeds(ratio):
			slower = append(slower, name+" takes "+ui.Ratio(c.TTFTRatio)+" as long to its first token at equal load")
		}
	}
	for i := range r.Rollouts {
		rollout := &r.Rollouts[i]
		if slices.ContainsFunc(r.Comparisons, func(c Comparison) bool {
			ids := []string{c.BaselineID, c.Reference.BaselineID}
			same := slices.Contains(ids, rollout.FromVersion) && slices.Contains(ids, rollout.ToVersion)
			return r.byAsked && c.Model == rollout.Model && same
		}) {
			continue // the comparison stands for it, and knows which is the new one of two that ran side by side
		}
		name := fmt.Sprintf("%s, version %s against %s,", ui.Name(rollout.Model), rollout.ToVersion, rollout.FromVersion)
		weigh(name, &rollout.Comparison)
	}
	for i := range r.Comparisons {
		if c := &r.Comparisons[i]; r.byAsked {
			weigh(fmt.Sprintf("%s, against %s,", c.Key, r.partOf(c.Reference)), &c.Comparison)
			if r.By == ByBaselineID && c.part.place < c.reference.place {
				warnings = append(warnings, c.BaselineID+" ran after "+c.Reference.BaselineID+", so it is taken for the new version")
			}
		}
	}
	switch {
	case slower != nil:
		return append(warnings, notCompared...), SlowerError{fmt.Errorf("--fail-above %g: %s", ratio, strings.Join(slower, "; "))}
	case compared:
		return append(warnings, notCompared...), nil
	case notCompared != nil:
		return nil, errors.New("--fail-above: " + strings.Join(notCompared, "; "))
	case r.By == ByBaselineID:
		return nil, errors.New("--fail-above: there is nothing to compare. It takes replies of one model under two --baseline.id")
	case r.Prometheus != "":
		return nil, errors.New("--fail-above: there is no rollout in this time. It must hold both versions")
	}
	return nil, errors.New("--fail-above: there is nothing to compare. Give each version a --baseline.id, and pass --by baseline_id")
}
