package main

import (
	"maps"
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// The status page has the same colours, in internal/ui/style.css.
const (
	green  = "#2e9e63"
	blue   = "#3b86e8"
	grey   = "#8a94a3"
	orange = "#e8930c"
	red    = "#e0405a"
	purple = "#a445d6"
	ochre  = "#b08a00"
	yellow = "#c2ab1c"
	violet = "#8a6fe0"
	pink   = "#e573b5"
	teal   = "#35b0a4"
	slate  = "#5d6777"
)

func stateColors() map[string]string {
	return map[string]string{
		"healthy": green, "learning": blue, "idle": grey, "degraded": ochre, "saturated": orange, "contended": red, "failing": purple,
	}
}

func partColors() map[string]string {
	return map[string]string{"batch": teal, "context": violet, "prompts": blue, "drafts": pink, "unexplained": red}
}

func outcomeColors() map[string]string {
	return map[string]string{"ok": green, "rejected": yellow, "throttled": orange, "error": red, "cancelled": grey, "interrupted": purple}
}

func phaseColors() map[string]string {
	return map[string]string{"transit": grey, "model_load": violet, "queue": orange, "prefill": blue, "held": pink, "decode": teal}
}

func stageColors() map[string]string {
	return map[string]string{"waiting": orange, "decoding": teal, "unstreamed": pink}
}

// colored fixes the colour of each series by the first word of its name. Grafana would go by its position.
func colored(colors map[string]string) (overrides []cog.Builder[dashboard.DashboardFieldConfigSourceOverrides]) {
	for _, name := range slices.Sorted(maps.Keys(colors)) {
		overrides = append(overrides, dashboard.NewDashboardFieldConfigSourceOverridesBuilder().
			Matcher(dashboard.MatcherConfig{Id: "byRegexp", Options: "/^" + name + `\b/`}).
			Properties([]dashboard.DynamicConfigValue{
				{Id: "color", Value: map[string]string{"fixedColor": colors[name], "mode": "fixed"}},
			}))
	}
	return overrides
}

// neutral replaces Grafana's own thresholds, which paint a panel with no data green.
func neutral(above ...dashboard.Threshold) *dashboard.ThresholdsConfigBuilder {
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).
		Steps(append([]dashboard.Threshold{{Color: slate}}, above...))
}
