package main

import (
	"math"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestEstimateFigures(t *testing.T) {
	for args, c := range map[string]struct {
		total, throughput, tpot float64
		text                    string
	}{
		"--ttft 200ms --tpot 20ms --tokens 500":                       {10.18, 49.116, 0.02, "10.18 s = 200 ms + 499 × 20.0 ms\nThroughput  49.1 tokens/s"},
		"--tokens-per-second 713":                                     {0, 0, 0.0014025, "1.40 ms"},
		"--tokens-per-second 428":                                     {0, 0, 0.0023364, "2.34 ms"},
		"--tpot 30ms --tokens 3000":                                   {89.97, 33.344, 0.03, "89.97 s"},
		"--tpot 1.4ms --tokens 3000":                                  {4.1986, 714.52, 0.0014, "4.20 s"},
		"--tpot 20ms --tokens 1":                                      {0, 0, 0.02, "0 ms"},
		"--ttft 200ms --tpot 20ms --tokens 51 --steps 10 --rtt 50ms":  {12.5, 40.8, 0.02, "10 steps × (50.0 ms + 200 ms + 50 × 20.0 ms)"},
		"--from " + format1Log:                                        {2.7, 37.407, 0.025, "p50 of 1 request for llama-é"},
		"--from " + format1Log + " --tokens 11 --ttft 0s --steps 100": {25, 44, 0.025, "25.00 s"},
	} {
		command := strings.Fields("estimate " + args)
		if got := runTool(t, "", command...); got.code != 0 || !strings.Contains(got.stdout, c.text) {
			t.Errorf("%s: got %+v", args, got)
		}
		got := runTool(t, "", append(command, "--json")...)
		for field, want := range map[string]float64{"total_seconds": c.total, "tokens_per_second": c.throughput, "tpot_seconds": c.tpot} {
			if value := gjson.Get(got.stdout, field).Num; got.code != 0 || math.Abs(value-want) > want*1e-4 {
				t.Errorf("%s: %s is %v, want %v", args, field, value, want)
			}
		}
	}
}

func TestEstimateNamesTheWrongFlag(t *testing.T) {
	twoModels := strings.ReplaceAll(contentOf(t, format1Log), "llama", "qwen") + contentOf(t, format1Log)
	for args, flag := range map[string]string{
		"--tokens 5":                         "--tpot",
		"--ttft 1s --tpot 1ms":               "--tokens",
		"--tpot 1ms --tokens 0":              "--tokens",
		"--tpot 20 --tokens 5":               "--tpot",
		"--tpot 1ms --tokens 5 --ttft=-1s":   "--ttft",
		"--tpot 1ms --tokens 5 --steps 0":    "--steps",
		"--tpot 1ms --tokens-per-second 5":   "--tokens-per-second",
		"--tokens-per-second NaN --tokens 5": "--tokens-per-second",
		"--tpot 1ms --model m":               "--from",
		"--from -":                           "--model",
	} {
		if got := runTool(t, twoModels, strings.Fields("estimate "+args)...); got.code != exitUsage || !strings.Contains(got.stderr, flag) {
			t.Errorf("%s: got %+v", args, got)
		}
	}
}
