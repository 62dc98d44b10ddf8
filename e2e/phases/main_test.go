package main

import (
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/sim"
)

func holdToBars(t *testing.T, rows []row) {
	t.Helper()
	var table strings.Builder
	if err := printRows(t.Context(), &table, rows, regexp.MustCompile("")); err != nil {
		t.Errorf("%v\n%s", err, &table)
	}
}

func TestVLLM(t *testing.T) {
	dir := os.Getenv(sim.DataVariable)
	if dir == "" {
		t.Skip(sim.DataVariable + " is not set")
	}
	holdToBars(t, vllmRows(dir))
}

func TestSimulatedChunkedPrefill(t *testing.T) {
	holdToBars(t, simulation{os.Getenv(sim.DataVariable), 600, []uint64{11, 12}}.chunkedRows())
}

// Wherever steps can be seen, the bar for chunked prefill holds too.
func TestOtherServers(t *testing.T) {
	s := simulation{os.Getenv(sim.DataVariable), 400, []uint64{13}}
	hard := regexp.MustCompile("flush|not reported|no token times|engines|replicas|remote")
	var rows []row
	for _, v := range variants() {
		if !hard.MatchString(v.name) {
			rows = append(rows, s.atBothLoads(v.name, bar{0.05, 0.20}, v.scenario())...)
		}
	}
	holdToBars(t, rows)
}

func TestUnsplitRequestsMissTheBar(t *testing.T) {
	exact := trial{rec: &request.Record{TTFT: new(3.0), Prefill: new(1.0)}, queue: 2, prefill: 1}
	unsplit := trial{rec: &request.Record{TTFT: new(3.0)}, queue: 2, prefill: 1}
	trials := append(slices.Repeat([]trial{exact}, 8), unsplit, unsplit)
	if got, want := judge(trials), (score{requests: 10, unsplit: 2, p90: math.Inf(1), farOff: 0.2, medianQueue: 2, medianOfTTFT: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	rows := []row{{"some", bar{0.05, 0.20}, func() ([]trial, error) { return trials, nil }}}
	if err := printRows(t.Context(), io.Discard, rows, regexp.MustCompile("")); err == nil {
		t.Error("the bar was met")
	}
}
