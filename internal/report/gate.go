package report

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tokenpace/tokenpace/internal/profile"
	"github.com/tokenpace/tokenpace/internal/ui"
)

// SlowerError says that something is slower at equal load than a gate allows.
type SlowerError struct{ error }

// Gate returns a SlowerError if a rollout, or a comparison that was asked for, is slower than a ratio.
// It returns another error if nothing could be compared, and else the reasons why some things were not.
func (r *Report) Gate(ratio float64) (notCompared []string, err error) {
	var slower []string
	compared := false
	weigh := func(name string, c *profile.Comparison) {
		compared = compared || c.Slowdown > 0
		if c.Slowdown == 0 {
			notCompared = append(notCompared, name+" was not compared: "+c.NotCompared)
		} else if c.Slowdown > ratio {
			slower = append(slower, name+" takes "+ui.Ratio(c.Slowdown)+" as long for a token at equal load")
		}
	}
	for i := range r.Rollouts {
		rollout := &r.Rollouts[i]
		name := fmt.Sprintf("%s, version %s against %s,", ui.Name(rollout.Model), rollout.ToVersion, rollout.FromVersion)
		weigh(name, &rollout.Comparison)
	}
	for i := range r.Comparisons {
		if c := &r.Comparisons[i]; r.byAsked {
			weigh(fmt.Sprintf("%s, against %s,", c.Key, r.partOf(c.Reference)), &c.Comparison)
		}
	}
	switch {
	case slower != nil:
		return notCompared, SlowerError{fmt.Errorf("--fail-above %g: %s", ratio, strings.Join(slower, "; "))}
	case compared:
		return notCompared, nil
	case notCompared != nil:
		return nil, errors.New("--fail-above: " + strings.Join(notCompared, "; "))
	case r.Prometheus != "":
		return nil, errors.New("--fail-above: there is no rollout in this time. It must hold both versions")
	}
	return nil, errors.New("--fail-above: there is nothing to compare. Give each version a --baseline.id, and pass --by baseline_id")
}
