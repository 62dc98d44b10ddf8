package e2e

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/internal/request"
)

// Not parallel: the estimate is held to llama.cpp's own clock.
func TestPhasesEstimatedOnLlama(t *testing.T) {
	llama := harness.LlamaServer(t)
	for name, load := range map[string]struct {
		clients, each int
		pause         time.Duration
	}{
		"light":      {clients: 2, each: 25, pause: 600 * time.Millisecond},
		"overloaded": {clients: 12, each: 5},
	} {
		t.Run(name, func(t *testing.T) {
			sidecar := harness.Serve(t, llama.URL, "--phases", "estimate")
			var truths sync.Map // prefill seconds by request id
			var clients sync.WaitGroup
			for client := range load.clients {
				random := rand.New(rand.NewPCG(uint64(load.clients), uint64(client)))
				clients.Go(func() {
					for range load.each {
						time.Sleep(time.Duration(random.Float64() * float64(load.pause)))
						chat := harness.Chat{Prompt: testmodel.Prompt(100+random.IntN(300), random.Uint64()), MaxTokens: 20 + random.IntN(40)}
						reply, err := chat.To(sidecar.URL).Do(t.Context())
						if err != nil {
							t.Error(err)
							return
						}
						truths.Store(reply.Last("id").String(), reply.Last("timings.prompt_ms").Float()/1000)
					}
				})
			}
			clients.Wait()

			records := sidecar.Records(load.clients * load.each)
			var errs []float64
			for _, rec := range records {
				truth, ok := truths.Load(rec.RequestID)
				if !ok || rec.PhaseSource == request.PhasesFromServer {
					t.Fatalf("no client saw, or the server split, %+v", rec)
				}
				// A request left unsplit is off by 100%.
				errs = append(errs, math.Abs(request.Value(rec.Prefill)/truth.(float64)-1))
				sum := request.Value(rec.Transit) + request.Value(rec.Queue) + request.Value(rec.Prefill)
				if rec.Prefill != nil && math.Abs(sum-*rec.TTFT) > 1e-6 {
					t.Errorf("phases add up to %v s of a TTFT of %v s", sum, *rec.TTFT)
				}
			}
			median, p90 := harness.Quantile(errs, .5), harness.Quantile(errs, .9)
			t.Logf("error of %d estimates: median %.3f, p90 %.3f", len(errs), median, p90)
			if median > 0.07 || p90 > 0.20 {
				t.Error("want at most 0.07 and 0.20")
			}
			sidecar.AwaitAbove(0.9*float64(len(records)), "tokenpace_phase_estimate_error_ratio_count")
		})
	}
}
