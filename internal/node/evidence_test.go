package node

import (
	"strings"
	"testing"
)

func TestClauses(t *testing.T) {
	gpu := func(name string, before, during float64) GPU {
		return GPU{name, []float64{before, before, before}, []float64{during, during}}
	}
	for want, c := range map[string]struct {
		Evidence
		hung bool
	}{
		"no series of its GPU (dcgm-exporter) or of its CPU limit": {},
		"show that the clock of GPU 1 fell from 1980 to 1200 MHz":  {Evidence: Evidence{GPUs: []GPU{gpu("0", 1980, 1980), gpu("1", 1980, 1200)}}},
		"GPU 0 on its host fell":                                   {Evidence: Evidence{GPUs: []GPU{gpu("0", 1980, 900)}, OfHost: true}},
		"show nothing: the GPU's clock held, at 1050 MHz against 1100 before, no other pod is named on its GPU and there are no series of its CPU": {
			Evidence: Evidence{GPUs: []GPU{gpu("0", 1100, 1050)}},
		},
		"show nothing: no other pod":    {Evidence{GPUs: []GPU{gpu("0", 1980, 210)}}, true},
		"too little busy time":          {Evidence: Evidence{GPUs: []GPU{{During: []float64{900, 900}}}}},
		"another pod (a, b, c, 2 more)": {Evidence: Evidence{GPUs: []GPU{{}}, OtherPods: strings.Fields("a b c d e")}},
		"show that the CPU of its container vllm was throttled in 60% of its periods, against 2% before": {
			Evidence: Evidence{CPU: &CPU{"vllm", new(0.02), 0.6}},
		},
		"show nothing: there are no series of its GPU (dcgm-exporter) and the CPU of its container vllm was throttled in 60% of its periods, against 58%": {
			Evidence: Evidence{CPU: &CPU{"vllm", new(0.58), 0.6}},
		},
	} {
		if got := c.Clause(c.hung); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
