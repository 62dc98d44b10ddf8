// Command soak runs mixed traffic and faults through tokenpace for a long time.
// Two sidecars run side by side, with an HTTP/1.1 and an HTTP/2 upstream, under
// the limits that deploy/ ships. It fails unless they keep to those, their memory,
// goroutines and open files stay flat, and every request is accounted for, in
// the metrics and in the request log alike.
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
	"sync/atomic"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

// stages is the number of times that traffic stops for a check.
const stages = 10

// containerLimit is the memory that deploy/ gives the sidecar, and shipped the settings that go with it.
const containerLimit = 256 * harness.MiB

var shipped = []string{"GOMEMLIMIT=204MiB", "GOMAXPROCS=4", "TOKENPACE_LIMITS_IN_FLIGHT=2000"}

func main() {
	duration := flag.Duration("duration", 10*time.Minute, "length of the run")
	clients := flag.Int("clients", 16, "concurrent clients of each sidecar")
	seed := flag.Uint64("seed", 1, "seed of the traffic mix")
	flag.Parse()
	if flag.NArg() > 0 || *duration < stages*time.Second || *clients < 1 {
		fmt.Fprintln(os.Stderr, "soak: takes no arguments; -duration must be at least 10s and -clients at least 1")
		os.Exit(2)
	}
	fmt.Println("upstream  stage  requests  heap MiB  peak MiB  goroutines  open files  slowest request s  soak's own delay s")
	var failed atomic.Bool
	var sides sync.WaitGroup
	for _, protocol := range []string{"http1", "h2c"} {
		sides.Go(func() {
			if !harness.Standalone(func(t harness.T) { start(t, protocol, *duration, *clients, *seed).run(*duration) }) {
				failed.Store(true)
			}
		})
	}
	sides.Wait()
	if failed.Load() {
		os.Exit(1)
	}
	fmt.Println("ok")
}

type soak struct {
	t                   harness.T
	protocol            string // to the upstream
	sidecar             *harness.Sidecar
	upstream, collector *harness.Upstream
	config              string
	kinds               []kind
	clients             []*client
	ledger              ledger
	rotations           int
	slowest             longest // request
}

func start(t harness.T, protocol string, duration time.Duration, clients int, seed uint64) *soak {
	// Made-up names expire several times in a run; the steady model must never.
	seriesTTL := max(20*time.Second, duration/5)
	s := &soak{t: t, protocol: protocol, kinds: kinds(), config: harness.WriteFile(t, "config.yaml", "measure: true\n")}
	s.upstream = harness.StartUpstream(t, s.ledger.watch(engine(s.kinds)), func(server *http.Server) {
		server.IdleTimeout, server.Protocols = 5*time.Second, protocols(true, true)
	})
	s.collector = harness.StartUpstream(t, harness.Script{})
	s.sidecar = harness.StartSidecar(t, harness.Command{
		Args: []string{
			"--upstream", s.upstream.URL, "--upstream.protocol", protocol, "--config", s.config,
			"--state-dir", t.TempDir(), "--label", "tenant=X-Tenant",
			"--inject-usage", "--request-log.gaps", "--web.enable-pprof", "--limits.event-size", "64KiB",
			"--metrics.series-ttl", seriesTTL.String(),
		},
		Env: append([]string{
			"OTEL_EXPORTER_OTLP_ENDPOINT=" + s.collector.URL,
			"OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_METRIC_EXPORT_INTERVAL=2000",
		}, shipped...),
	})
	for i := range clients {
		s.clients = append(s.clients, newClient(s, seed, uint64(i)))
	}
	// The steady model and tenant earn their labels before made-up names take the rest.
	s.clients[0].send(&s.kinds[0], false)
	return s
}

func protocols(http1, h2c bool) *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(http1)
	p.SetUnencryptedHTTP2(h2c)
	return p
}

// footprint is the sidecar's size at rest.
type footprint struct{ heap, booked, goroutines, files float64 }

func (s *soak) run(duration time.Duration) {
	var sizes []footprint
	var ownDelay longest
	go ownDelay.watchOwnScheduling()
	for stage := 1; stage <= stages && !s.t.Failed(); stage++ {
		ctx, cancel := context.WithTimeout(context.Background(), duration/stages)
		var running sync.WaitGroup
		for _, c := range s.clients {
			running.Go(func() { c.run(ctx) })
		}
		running.Go(func() { s.surge(ctx, stage) })
		s.injectFaults(duration / stages)
		running.Wait()
		cancel()

		size := s.rest()
		sizes = append(sizes, size)
		slowest := s.slowest.take()
		delay := ownDelay.take()
		peak := s.sidecar.Memory().PeakAnonymous()
		fmt.Printf("%8s  %5d  %8d  %8.1f  %8.0f  %10.0f  %10.0f  %17.1f  %18.1f\n",
			s.protocol, stage, s.ledger.total(), size.heap, peak/harness.MiB,
			size.goroutines, size.files, slowest.Seconds(), delay.Seconds())
		if peak > containerLimit {
			s.t.Errorf("the kernel would have killed the sidecar")
		}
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
		heap: s.sidecar.LiveHeap() / harness.MiB, booked: s.sidecar.Scrape().Sum("tokenpace_memory_used_bytes") / harness.MiB,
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
	flat("the budget in use in MiB", 1.2, 4, func(f footprint) float64 { return f.booked })
	flat("the number of goroutines", 1, 4, func(f footprint) float64 { return f.goroutines })
	flat("the number of open files", 1, 2, func(f footprint) float64 { return f.files })
}

func (s *soak) checkAccounts() {
	// Other models' series expire, so only the steady one can be counted to the end.
	const steady = "gen_ai_request_model=" + steadyModel
	const shed = "tokenpace_memory_shed_total"
	metrics := s.sidecar.Scrape()
	if code := s.sidecar.Stop(); code != 0 {
		s.t.Errorf("exit code %d", code)
	}
	logs, err := filepath.Glob(s.sidecar.LogPath + "*")
	harness.Check(s.t, err)
	var records []request.Record
	for _, path := range logs {
		records = append(records, harness.ReadLog(s.t, path)...)
	}
	for _, problem := range s.ledger.audit(records) {
		s.t.Errorf("%s", problem)
	}

	all := map[request.Outcome]int{}
	ofSteady := map[request.Outcome]float64{}
	for _, r := range records {
		all[r.Outcome]++
		if r.Model == steadyModel {
			ofSteady[r.Outcome]++
		}
	}
	for _, outcome := range request.Outcomes() {
		counted := metrics.Sum("tokenpace_requests_total", steady, "outcome="+string(outcome))
		if counted != ofSteady[outcome] || all[outcome] == 0 {
			s.t.Errorf("%s: %v counted and %v logged for the steady model, %d logged in all",
				outcome, counted, ofSteady[outcome], all[outcome])
		}
	}
	summary := fmt.Sprintf("%s: %d requests, %d records in %d files:", s.protocol, s.ledger.total(), len(records), len(logs))
	for _, outcome := range slices.Sorted(maps.Keys(all)) {
		summary += fmt.Sprintf(" %s %d", outcome, all[outcome])
	}
	summary += "; given up:"
	for _, what := range metrics.Select(shed).LabelValues("what") {
		summary += fmt.Sprintf(" %s %.0f", what, metrics.Sum(shed, "what="+what))
	}
	fmt.Println(summary)
}
