package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// simulatedLog writes the records of a simulated engine as a sidecar would.
type simulatedLog struct{ out *json.Encoder }

func (simulatedLog) Begin(*sim.Job)                  {}
func (simulatedLog) Output(*sim.Job, request.Output) {}

func (l simulatedLog) End(job *sim.Job) {
	rec := job.Record()
	rec.Upstream, rec.Instance, rec.RequestID = "10.0.0.7:8000", "vllm-5d8f7c9b64-x2x7q", fmt.Sprintf("chatcmpl-%032x", int64(job.At))
	rec.Transit = new(0.0)
	rec.Queue = request.Seconds(job.Queue)
	rec.Prefill = request.Seconds(job.Prefill)
	rec.PhaseSource = request.PhasesEstimated
	rec.FirstAnswer = rec.TTFT
	rec.MaxGap = rec.TPOT
	rec.Jitter = rec.TPOT
	rec.SlowdownRatio = rec.TPOT
	_ = l.out.Encode(rec)
}

func simulate(w io.Writer, perSecond float64, length time.Duration, slowdown func(time.Duration) float64) {
	engine := sim.Config{Steps: sim.H100(), Noise: 0.02, Coarse: true, Slowdown: slowdown}
	load := sim.Load{Trace: sim.Synthetic(sim.Conversation), Rate: sim.Steady(perSecond), To: length}
	sim.NewCluster(simulatedLog{json.NewEncoder(w)}, engine).Run(load.Requests)
}

func TestEpisodesFollowTheSlowdownsOfOneUpstream(t *testing.T) {
	var slowed, steady strings.Builder
	simulate(&slowed, 0.5, 2*time.Hour, func(at time.Duration) float64 {
		return max(sim.During(40*time.Minute, time.Hour, 1.6, 1)(at), sim.During(110*time.Minute, 3*time.Hour, 1.6, 1)(at))
	})
	simulate(&steady, 0.5, 2*time.Hour, nil)
	r := buildText(t, defaults(), strings.ReplaceAll(steady.String(), "10.0.0.7", "steady")+slowed.String())
	if len(r.Episodes) != 2 {
		t.Fatalf("got %+v", r.Episodes)
	}
	soonAfter := func(got time.Time, minutes time.Duration) bool {
		late := got.Sub(sim.Epoch().Add(minutes * time.Minute))
		return late > -time.Minute && late < 6*time.Minute
	}
	for i, minutes := range [][2]time.Duration{{40, 60}, {110, 120}} {
		e := r.Episodes[i]
		if e.State != verdict.Contended || e.Upstream != "10.0.0.7:8000" || !soonAfter(e.From, minutes[0]) || !soonAfter(e.To, minutes[1]) || e.Ongoing != (i == 1) {
			t.Errorf("got %+v", e)
		}
	}
}

func TestBusyLogThatStartsInTheSlowHours(t *testing.T) {
	var log strings.Builder
	simulate(&log, 0.5, 3*time.Hour, sim.During(0, 40*time.Minute, 1.6, 1))
	episodes := buildText(t, defaults(), log.String()).Episodes
	if len(episodes) != 1 || episodes[0].From.Sub(sim.Epoch()) > 5*time.Minute || (episodes[0].Length()-40*time.Minute).Abs() > 7*time.Minute ||
		math.Abs(episodes[0].SlowdownRatio-1.6) > 0.1 {
		t.Errorf("got %+v", episodes)
	}
}

func TestWindowFollowsTheData(t *testing.T) {
	for _, c := range []struct {
		length, spacing, reply, want time.Duration
	}{
		{3 * time.Minute, 300 * time.Millisecond, 2 * time.Second, 4 * time.Second},
		{3 * time.Minute, 100 * time.Millisecond, 10 * time.Second, 20 * time.Second},
		{3 * time.Minute, 2 * time.Second, time.Second, 24 * time.Second},
		{day, time.Second, 5 * time.Second, time.Minute},
		{day, 2 * time.Minute, 5 * time.Second, 6 * time.Minute},
		{3 * day, time.Hour, 5 * time.Second, maxWindow},
	} {
		s := newSurvey(new(defaults()))
		var rec *request.Record
		for offset := time.Duration(0); offset < c.length; offset += c.spacing {
			rec = &request.Record{Start: request.Time{Time: at(offset)}, Duration: c.reply.Seconds()}
			s.countOrigin(rec)
		}
		if got := s.origins[requestlog.OriginOf(rec)].window(time.Minute); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// BenchmarkMillionRecords reads a week of chat traffic, and reports the memory taken from the system.
func BenchmarkMillionRecords(b *testing.B) {
	const week = 7 * 24 * time.Hour
	file, err := os.Create(filepath.Join(b.TempDir(), "log"))
	if err != nil {
		b.Fatal(err)
	}
	out := bufio.NewWriter(file)
	simulate(out, 1e6/week.Seconds(), week, sim.During(50*time.Hour, 53*time.Hour, 1.6, 1))
	if out.Flush() != nil || file.Close() != nil {
		b.Fatal("cannot write the log")
	}
	for b.Loop() {
		r, err := Build(b.Context(), requestlog.Source{Paths: []string{file.Name()}}, defaults())
		if err != nil {
			b.Fatal(err)
		}
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(r.Input.Records), "records")
		b.ReportMetric(float64(memory.Sys)/1e6, "MB")
	}
}

// BenchmarkManyModels reads 100,000 records of a day, as those of one model and instance and as those of many.
func BenchmarkManyModels(b *testing.B) {
	for _, c := range []struct{ models, instances int }{{1, 1}, {30, 100}} {
		b.Run(fmt.Sprintf("%d models on %d instances", c.models, c.instances), func(b *testing.B) {
			var log strings.Builder
			random, out := rand.New(rand.NewPCG(1, 1)), json.NewEncoder(&log)
			for i := range 100_000 {
				rec := stream(time.Duration(i)*day/100_000, 0.1, 0.02+0.001*random.Float64())
				rec.Model, rec.Instance = fmt.Sprint("m", random.IntN(c.models)), fmt.Sprint("pod-", random.IntN(c.instances))
				_ = out.Encode(rec)
			}
			for b.Loop() {
				source := requestlog.Source{Paths: []string{requestlog.StdinPath}, Stdin: strings.NewReader(log.String())}
				if _, err := Build(b.Context(), source, defaults()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestAReportNamesWhoBrokeTheCache(t *testing.T) {
	var log strings.Builder
	load := sim.Load{Trace: sim.Trace{{Input: 200, Output: 150}}, Rate: sim.Steady(1), Poisson: true, To: time.Hour}
	load.Edit = func(r *sim.Request, random *rand.Rand) {
		r.Tenant, r.PrefixTokens, r.Input = []string{"chat", "agents"}[random.IntN(2)], 6000, r.Input+6000
		if r.Tenant == "agents" && r.At > 40*time.Minute && r.At < 50*time.Minute {
			r.Prefix = random.Uint64()
		}
	}
	sim.NewCluster(simulatedLog{json.NewEncoder(&log)}, sim.Config{Steps: sim.H100(), PrefixCache: true, Noise: 0.02, Coarse: true}).Run(load.Requests)
	r := buildText(t, defaults(), log.String())
	if len(r.Episodes) != 1 || r.Episodes[0].Cause != verdict.CacheMisses || r.Episodes[0].DrivenBy["tenant"] != "agents" {
		t.Fatalf("got %+v", r.Episodes)
	}
	if change := r.Episodes[0].PaceChange; change.Prompts < change.Total()/2 {
		t.Errorf("the pace changed by %+v", *change)
	}
	if len(r.Stallers) != maxStallers || slices.ContainsFunc(r.Stallers, func(s Staller) bool { return s.Labels["tenant"] != "agents" || *s.CachedTokens > 0 }) {
		t.Errorf("the stallers are %+v", r.Stallers)
	}
	page := htmlOf(t, r)
	for _, want := range []string{"was degraded (cache misses)", accountLabel, "Requests that stalled others most", "tenant=agents"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
