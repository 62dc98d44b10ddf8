package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

type lintedDashboard struct {
	Templating struct{ List []lintedVariable }
	Panels     []lintedPanel
}

type lintedVariable struct {
	Name, Type, Label, Query, AllValue string
	Multi                              bool
	Refresh                            dashboard.VariableRefresh
	Datasource                         struct{ UID string }
}

type lintedPanel struct {
	Type, Title, Description string
	GridPos                  dashboard.GridPos
	Datasource               struct{ UID string }
	FieldConfig              struct{ Defaults struct{ Unit string } }
	Targets                  []struct{ Expr string }
}

// lint applies the rules of grafana/dashboard-linter, and names those that are broken.
// That queries parse is left to the end-to-end tests, which have a Prometheus.
func lint(board lintedDashboard) []string {
	broken := lintVariables(board.Templating.List)
	for _, panel := range board.Panels {
		if panel.Type == "row" {
			continue
		}
		rules := failed(map[string]bool{
			"panel-datasource":        panel.Datasource.UID == "${datasource}",
			"panel-title-description": panel.Title != "" && panel.Description != "",
			"panel-units":             panel.FieldConfig.Defaults.Unit != "",
			"panel-no-targets":        len(panel.Targets) > 0,
		})
		for _, target := range panel.Targets {
			rules = append(rules, lintQuery(target.Expr)...)
		}
		for _, rule := range rules {
			broken = append(broken, fmt.Sprintf("%s: %q", rule, panel.Title))
		}
	}
	return broken
}

func failed(checks map[string]bool) (rules []string) {
	for rule, ok := range checks {
		if !ok {
			rules = append(rules, rule)
		}
	}
	return rules
}

func lintVariables(variables []lintedVariable) (broken []string) {
	byName := map[string]lintedVariable{}
	for _, v := range variables {
		byName[v.Name] = v
		if v.Type == "query" {
			broken = append(broken, failed(map[string]bool{
				"template-label-promql":          strings.HasPrefix(v.Query, "label_values(") && v.Datasource.UID == "${datasource}",
				"template-on-time-change-reload": v.Refresh == dashboard.VariableRefreshOnTimeRangeChanged,
			})...)
		}
	}
	source := byName["datasource"]
	job := byName["job"]
	instance := byName["instance"]
	return append(broken, failed(map[string]bool{
		"template-datasource": source.Type == "datasource" && source.Query == "prometheus" && source.Label == "Data source",
		"template-job":        job.Multi && job.AllValue == ".+" && job.Label == "Job",
		"template-instance":   instance.Multi && instance.AllValue == ".+" && instance.Label == "Instance",
		"template-model":      byName["model"].Multi,
	})...)
}

func lintQuery(expr string) (broken []string) {
	selectors := regexp.MustCompile(`(rate\()?\b((?:tokenpace|gen_ai_server)_\w+)(\{[^}]*\})?(\[[^\]]*\])?`).FindAllStringSubmatch(expr, -1)
	if len(selectors) == 0 {
		return []string{"target-promql"}
	}
	counter := regexp.MustCompile(`_(total|sum|count|bucket)$`)
	for _, parts := range selectors {
		inRate := parts[1] != ""
		metric := parts[2]
		matchers := parts[3]
		window := parts[4]
		broken = append(broken, failed(map[string]bool{
			"target-job":           strings.Contains(matchers, `job=~"$job"`),
			"target-instance":      strings.Contains(matchers, `instance=~"$instance"`),
			"target-rate-interval": !inRate || window == "[$__rate_interval]",
			"target-counter-agg":   inRate || !counter.MatchString(metric),
		})...)
	}
	return broken
}

func lintJSON(t *testing.T, content string) []string {
	t.Helper()
	var board lintedDashboard
	if err := json.Unmarshal([]byte(content), &board); err != nil {
		t.Fatal(err)
	}
	return lint(board)
}

func TestDashboardsPassTheLinterRules(t *testing.T) {
	for name, content := range generated(t) {
		for _, problem := range lintJSON(t, string(content)) {
			t.Errorf("%s: %s", name, problem)
		}
	}
}

func TestLintFindsEachFault(t *testing.T) {
	sound := string(generated(t)["tokenpace-overview.json"])
	for rule, edit := range map[string][2]string{
		"template-datasource":            {`"Data source"`, `"Source"`},
		"template-job":                   {`"name": "job"`, `"name": "task"`},
		"template-instance":              {`".+"`, `""`},
		"template-model":                 {`"name": "model"`, `"name": "llm"`},
		"template-label-promql":          {`label_values(`, `values(`},
		"template-on-time-change-reload": {`"refresh": 2`, `"refresh": 1`},
		"panel-datasource":               {`${datasource}`, `fixed`},
		"panel-title-description":        {`"description"`, `"note"`},
		"panel-units":                    {`"unit"`, `"note"`},
		"panel-no-targets":               {`"targets"`, `"note"`},
		"target-promql":                  {`"expr"`, `"note"`},
		"target-job":                     {`$job`, `x`},
		"target-instance":                {`$instance`, `x`},
		"target-rate-interval":           {`$__rate_interval`, `5m`},
		"target-counter-agg":             {`rate(`, `abs(`},
	} {
		broken := lintJSON(t, strings.ReplaceAll(sound, edit[0], edit[1]))
		if !slices.ContainsFunc(broken, func(problem string) bool { return strings.HasPrefix(problem, rule) }) {
			t.Errorf("%s was not reported: %v", rule, broken)
		}
	}
}
