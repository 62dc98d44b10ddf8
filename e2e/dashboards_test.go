package e2e

import (
	"fmt"
	"maps"
	"math"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

func dashboardFiles(t *testing.T) []string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(harness.Root(), "grafana/dashboards/*.json"))
	if len(paths) != 3 {
		t.Fatalf("want three dashboards, got %v", paths)
	}
	return paths
}

// dashboardsStartNativePrometheus starts one that keeps native buckets only.
func dashboardsStartNativePrometheus(t *testing.T, scrapeConfig string) *harness.Prometheus {
	// A setting replaced the feature flag in 3.8.
	if regexp.MustCompile(`version (2\.|3\.[0-7]\.)`).MatchString(deployOutput(t, harness.Command{Name: "prometheus", Args: []string{"--version"}})) {
		return harness.StartPrometheus(t, scrapeConfig, "--enable-feature=exemplar-storage,native-histograms")
	}
	return harness.StartPrometheus(t, scrapeConfig+"    scrape_native_histograms: true\n", "--enable-feature=exemplar-storage")
}

// dashboardsCheck runs every query as Grafana would: with all values of each
// variable, and then with one replica of the model "llama".
func dashboardsCheck(t *testing.T, prometheus *harness.Prometheus, instance string) {
	for _, path := range dashboardFiles(t) {
		board := gjson.Parse(deployRead(t, path))
		one := map[string]string{"job": "tokenpace", "instance": instance, "model": "llama"}
		all := map[string]string{}
		for _, variable := range board.Get(`templating.list.#(type=="query")#`).Array() {
			name := variable.Get("name").Str
			all[name] = variable.Get("allValue").Str
			call := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(dashboardsFill(variable.Get("query").Str, one))
			if values := prometheus.Query("last_over_time(" + call[1] + "[5m])").LabelValues(call[2]); !slices.Contains(values, one[name]) {
				t.Errorf("%s: the variable %s offers %v, not %s", filepath.Base(path), name, values, one[name])
			}
		}
		if !slices.Equal(slices.Sorted(maps.Keys(all)), slices.Sorted(maps.Keys(one))) {
			t.Fatalf("%s has the variables %v", path, all)
		}
		for _, panel := range board.Get("panels").Array() {
			for _, target := range panel.Get("targets").Array() {
				for _, variables := range []map[string]string{all, one} {
					if err := dashboardsRun(t, prometheus, target, variables); err != nil {
						t.Errorf("%q, query %s, with %v: %v", panel.Get("title").Str, target.Get("refId").Str, variables, err)
					}
				}
			}
		}
	}
}

func dashboardsFill(expr string, variables map[string]string) string {
	for name, value := range variables {
		expr = strings.ReplaceAll(expr, "$"+name, value)
	}
	return strings.ReplaceAll(expr, "$__rate_interval", "1m")
}

func dashboardsRun(t *testing.T, prometheus *harness.Prometheus, target gjson.Result, variables map[string]string) error {
	expr, end := dashboardsFill(target.Get("expr").Str, variables), time.Now()
	// A query that looks back a day is asked a day from now, when this run is its yesterday.
	if offset := regexp.MustCompile(` offset (\w+)`).FindStringSubmatch(expr); offset != nil {
		back, err := model.ParseDuration(offset[1])
		harness.Check(t, err)
		end = end.Add(time.Duration(back))
	}
	// The range spans the whole run, as a dashboard's does.
	ask := func(endpoint string) gjson.Result {
		return gjson.GetBytes(harness.Get(t, prometheus.URL+"/api/v1/"+endpoint+"?"+url.Values{
			"query": {expr}, "step": {"5"}, "start": {fmt.Sprint(end.Unix() - 300)}, "end": {fmt.Sprint(end.Unix())},
		}.Encode()), "data")
	}
	if target.Get("exemplar").Bool() && !ask("query_exemplars").Get("0.exemplars.0.labels.trace_id").Exists() {
		return fmt.Errorf("no exemplar for %s", expr)
	}
	for _, series := range ask("query_range").Get("result").Array() {
		if series.Get("histograms").Exists() && target.Get("format").Str == "heatmap" {
			return nil
		}
		for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.Get("legendFormat").Str, -1) {
			if !series.Get("metric." + label[1]).Exists() {
				return fmt.Errorf("the legend names %s, which %s lacks", label[1], series.Get("metric"))
			}
		}
		for _, value := range series.Get("values.#.1").Array() {
			if v := value.Float(); !math.IsNaN(v) && !math.IsInf(v, 0) {
				return nil
			}
		}
	}
	return fmt.Errorf("no data for %s", expr)
}
