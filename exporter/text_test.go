package exporter

import (
	"math"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

func TestEveryMetricIsWrittenAsExpfmtWritesIt(t *testing.T) {
	s := newStore(t, Options{HeaderLabels: []string{"tenant", `te.am"é`}})
	for _, f := range s.sorted {
		for i, value := range []float64{0, math.Copysign(0, -1), 1, 0.0125, 42, 1234567, 1e21, math.Inf(1), math.NaN(), -1} {
			labels := slices.Repeat([]string{strings.Repeat("a\"\n\\é", i)}, len(f.given))
			switch f.Kind {
			case Counter:
				s.Add(f.Name, math.Abs(value), labels...)
			case Gauge:
				s.OnRead(func(report Report) { report(f.Name, value, labels...) })
			case Histogram:
				s.Histogram(f.Name, labels...).Observe(value, strings.Repeat("ab", i%2*16))
			}
		}
	}
	many := s.Histogram(ttft, "busy", "chat")
	for range 1_000_001 {
		many.Observe(1, "")
	}
	written := map[*family]bool{}
	_ = s.walk(func(f *family, batch *dto.MetricFamily) error {
		var text, open strings.Builder
		_, _ = expfmt.MetricFamilyToText(&text, batch)
		_, _ = expfmt.MetricFamilyToOpenMetrics(&open, batch)
		for openMetrics, want := range map[bool]string{false: text.String(), true: open.String()} {
			if got := string((&textEncoder{openMetrics: openMetrics}).encode(f, batch.GetMetric())); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		}
		written[f] = true
		return nil
	})
	if len(written) != len(Catalogue()) {
		t.Errorf("%d of %d metrics were compared", len(written), len(Catalogue()))
	}
}
