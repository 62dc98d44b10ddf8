package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/exporter"
)

const generatedMark = "<!-- The rest of this page is written by `make generate`. -->\n"

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }

func flagReference(out io.Writer) {
	for _, command := range newParser(console{}, func(int) {}).Model.Children {
		fmt.Fprintf(out, "\n## %s\n\n%s\n\n| Flag | Default | |\n|---|---|---|\n", command.Name, command.Help)
		for _, flag := range command.Flags {
			fallback := ""
			if flag.Default != "" {
				fallback = "`" + flag.Default + "`"
			}
			fmt.Fprintf(out, "| `%s` | %s | %s |\n", strings.TrimSpace("--"+flag.Name+" "+flag.PlaceHolder), fallback, cell(flag.Help))
		}
	}
}

func metricReference(out io.Writer) {
	fmt.Fprint(out, "\n## Catalogue\n\n| Prometheus name, OTLP name | Type | Labels | Minimal | Meaning |\n|---|---|---|---|---|\n")
	short := strings.NewReplacer("gen_ai_request_model", "model", "gen_ai_operation_name", "operation", "gen_ai_provider_name", "provider")
	for _, m := range exporter.Catalogue() {
		labels := short.Replace(strings.Join(m.Labels, ", "))
		if m.HeaderLabels {
			labels += ", `--label`s"
		}
		minimal := map[bool]string{true: "yes"}[m.InMinimalProfile()]
		fmt.Fprintf(out, "| `%s`<br>`%s` (%s) | %s | %s | %s | %s |\n", m.Name, m.OTLPName, cmp.Or(m.Unit, "no unit"), m.Kind, labels, minimal, cell(m.Help))
	}
	fmt.Fprint(out, "\n## Classic buckets of the full profile\n\n| Histogram | Upper bounds |\n|---|---|\n")
	for _, m := range exporter.Catalogue() {
		if len(m.Buckets) > 0 {
			fmt.Fprintf(out, "| `%s` | %s |\n", m.Name, strings.Trim(fmt.Sprint(m.Buckets), "[]"))
		}
	}
}

func TestReferencePagesAreCurrent(t *testing.T) {
	for path, generate := range map[string]func(io.Writer){"../../docs/flags.md": flagReference, "../../docs/metrics.md": metricReference} {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		introduction, _, _ := strings.Cut(string(page), generatedMark)
		var want strings.Builder
		want.WriteString(introduction + generatedMark)
		generate(&want)
		if os.Getenv("TOKENPACE_UPDATE_DOCS") != "" {
			err = os.WriteFile(path, []byte(want.String()), 0o644)
		} else if string(page) != want.String() {
			err = fmt.Errorf("%s is out of date; run make generate", path)
		}
		if err != nil {
			t.Error(err)
		}
	}
}
