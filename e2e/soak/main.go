// Command soak runs mixed traffic and faults through tokenpace for a long time.
// It fails unless memory, goroutines and open files stay flat and every request
// is accounted for, in the metrics and in the request log alike.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/record"
)

// stages is the number of times that traffic stops for a check.
const stages = 10

func main() {
	duration := flag.Duration("duration", 10*time.Minute, "length of the run")
	clients := flag.Int("clients", 32, "concurrent clients")
	seed := flag.Uint64("seed", 1, "seed of the traffic mix")
	flag.Parse()
	if flag.NArg() > 0 || *duration < stages*time.Second || *clients < 1 {
		fmt.Fprintln(os.Stderr, "soak: takes no arguments; -duration must be at least 10s and -clients at least 1")
		os.Exit(2)
	}
	if !harness.Standalone(func(t harness.T) { start(t, *duration, *clients, *seed).run(*duration) }) {
		os.Exit(1)
	}
	fmt.Println("ok")
}

type soak struct {
	t                   harness.T
	sidecar             *harness.Sidecar
	upstream, collector *harness.Upstream
	config              string
	clients             []*client
	ledger              ledger
	rotations           int
	slowest             longest // request
}

func start(t harness.T, duration time.Duration, clients int, seed uint64) *soak {
	// Made-up names expire several times in a run; the steady model must never.
	seriesTTL := max(20*time.Second, duration/5)
	s := &soak{t: t, config: harness.WriteFile(t, "config.yaml", "measure: true\n")}
	s.upstream = harness.StartUpstream(t, s.ledger.watch(engine()), func(server *http.Server) { server.IdleTimeout = 5 * time.Second })
	s.collector = harness.StartUpstream(t, harness.Script{})
	s.sidecar = harness.StartSidecar(t, harness.Command{
		Args: []string{
			"--upstream", s.upstream.URL, "--config", s.config, "--state-dir", t.TempDir(), "--label", "tenant=X-Tenant",
			"--inject-usage", "--request-log.gaps", "--web.enable-pprof", "--limits.event-size", "64KiB", "--metrics.series-ttl", seriesTTL.String(),
		},
		Env: []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + s.collector.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_METRIC_EXPORT_INTERVAL=2000"},
	})
	for i := range clients {
		s.clients = append(s.clients, newClient(s, seed, uint64(i)))
	}
	// The steady model and tenant earn their labels before made-up names take the rest.
	s.clients[0].send(&kinds()[0], false)
	return s
}

// footprint is the sidecar's size at rest.
type footprint struct{ heap, resident, goroutines, files float64 }

func (s *soak) run(duration time.Duration) {
	var sizes []footprint
	var ownDelay longest
	go ownDelay.watchOwnScheduling()
	fmt.Println("stage  requests  heap MiB  resident MiB  goroutines  open files  slowest request s  soak's own delay s")
	for stage := 1; stage <= stages && !s.t.Failed(); stage++ {
		ctx, cancel := context.WithTimeout(context.Background(), duration/stages)
		var running sync.WaitGroup
		for _, c := range s.clients {
			running.Go(func() { c.run(ctx) })
		}
		s.injectFaults(duration / stages)
		running.Wait()
		cancel()

		size := s.rest()
		sizes = append(sizes, size)
		slowest, delay := s.slowest.take(), ownDelay.take()
		fmt.Printf("%5d  %8d  %8.1f  %12.1f  %10.0f  %10.0f  %17.1f  %18.1f\n",
			stage, s.ledger.total(), size.heap, size.resident, size.goroutines, size.files, slowest.Seconds(), delay.Seconds())
		// The longest script takes 2 s. A busy machine delays this program as much as the sidecar.
		if slowest > 10*time.Second+10*delay {
			s.t.Errorf("traffic stalled")
		}
	}
	if !s.t.Failed() {
		s.checkAccounts()
		s.checkFlat(sizes)
	}
}

// rest waits for everything in flight to end, and measures what is left.
func (s *soak) rest() footprint {
	s.sidecar.AwaitSum(0, "tokenpace_active_requests")
	s.upstream.AwaitActive(0)
	for _, c := range s.clients {
		c.http.CloseIdleConnections()
	}
	s.upstream.Stop() // closes the pooled connections
	s.upstream.Restart()
	time.Sleep(time.Second)
	return footprint{
		heap: s.sidecar.LiveHeap() / harness.MiB, resident: s.sidecar.Memory().Resident / harness.MiB,
		goroutines: float64(s.sidecar.Goroutines()), files: float64(s.sidecar.OpenFiles()),
	}
}

// checkFlat compares the last three stages with the three that follow the warm-up.
func (s *soak) checkFlat(sizes []footprint) {
	flat := func(what string, factor, slack float64, of func(footprint) float64) {
		median := func(three []footprint) float64 {
			return harness.Quantile([]float64{of(three[0]), of(three[1]), of(three[2])}, .5)
		}
		if early, late := median(sizes[2:]), median(sizes[stages-3:]); late > early*factor+slack {
			s.t.Errorf("%s grew from %.1f to %.1f", what, early, late)
		}
	}
	flat("the heap in MiB", 1.1, 1, func(f footprint) float64 { return f.heap })
	flat("resident memory in MiB", 1.2, 4, func(f footprint) float64 { return f.resident })
	flat("the number of goroutines", 1, 4, func(f footprint) float64 { return f.goroutines })
	flat("the number of open files", 1, 2, func(f footprint) float64 { return f.files })
}

func (s *soak) checkAccounts() {
	// Other models' series expire, so only the steady one can be counted to the end.
	const steady = "gen_ai_request_model=" + steadyModel
	metrics := s.sidecar.Scrape()
	if code := s.sidecar.Stop(); code != 0 {
		s.t.Errorf("exit code %d", code)
	}
	logs, err := filepath.Glob(s.sidecar.LogPath + "*")
	harness.Check(s.t, err)
	var records []record.Record
	for _, path := range logs {
		records = append(records, harness.ReadLog(s.t, path)...)
	}
	for _, problem := range s.ledger.audit(records) {
		s.t.Errorf("%s", problem)
	}

	all, ofSteady := map[record.Outcome]int{}, map[record.Outcome]float64{}
	for _, r := range records {
		all[r.Outcome]++
		if r.Model == steadyModel {
			ofSteady[r.Outcome]++
		}
	}
	for _, outcome := range record.Outcomes() {
		if counted := metrics.Sum("tokenpace_requests_total", steady, "outcome="+string(outcome)); counted != ofSteady[outcome] || all[outcome] == 0 {
			s.t.Errorf("%s: %v counted and %v logged for the steady model, %d logged in all", outcome, counted, ofSteady[outcome], all[outcome])
		}
	}
	fmt.Printf("%d requests, %d records in %d files:", s.ledger.total(), len(records), len(logs))
	for _, outcome := range slices.Sorted(maps.Keys(all)) {
		fmt.Printf(" %s %d", outcome, all[outcome])
	}
	fmt.Println()
}
