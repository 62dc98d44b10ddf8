package main

import (
	"regexp"
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

const (
	needsSidecar = "Needs the sidecar: watch does not see requests."
	needsWatch   = "Needs watch, which compares replicas."
	needsProbes  = "Needs probes: --probe.every, or tokenpace probe --every."
)

// fromEngines matches a query that reads a metric which watch also gives.
var fromEngines = regexp.MustCompile(`tokenpace_(capacity_|engine_|decode_|fleet_|rollout_|pace_change|queue_pressure|streams|peer_ratio|` +
	`itl_(pace|expected|baseline|drift|unexplained|hourly|stability))|\bup\{`)

// markSidecarPanels makes each panel that stays empty under watch say why, in its description and in place of its data.
func markSidecarPanels(panels []dashboard.PanelOrRowPanel) {
	for _, entry := range panels {
		panel := entry.Panel
		if panel == nil || slices.ContainsFunc(panel.Targets, func(target variants.Dataquery) bool {
			return fromEngines.MatchString(target.(prometheus.Dataquery).Expr)
		}) {
			continue
		}
		if defaults := &panel.FieldConfig.Defaults; defaults.NoValue == nil || *defaults.NoValue != needsProbes {
			*panel.Description += " " + needsSidecar
			defaults.NoValue = new("No data (needs the sidecar)")
		}
	}
}
