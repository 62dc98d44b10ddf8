package report

import (
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/internal/stat"
)

func TestAnEngineThatCountsNoRequestsIsNotSaidToHaveNone(t *testing.T) {
	r := &Report{Groups: []*Group{{}}}
	r.Groups[0].Model = "m"
	r.Groups[0].TPOT = &stat.Spread{Count: 3, P50: 0.05, P90: 0.06, P99: 0.06}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil || !strings.HasPrefix(text.String(), "Metrics from") || !strings.Contains(strings.Join(strings.Fields(text.String()), " "), "Requests - ") {
		t.Errorf("%v:\n%s", err, &text)
	}
}
