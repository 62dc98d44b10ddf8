package demo

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tokenpace/tokenpace/internal/sim"
)

const (
	model = "demo-model"
	slots = 20
	// TenantHeader names each client's tenant.
	TenantHeader = "X-Tenant"
	// systemTokens is the length of the prompt that a tenant's requests share.
	systemTokens = 1600
	// thinkTime is the mean pause of a client between a reply and its next request.
	thinkTime = 1300 * time.Millisecond
)

// NewEngine starts the demo's engine: a small GPU, on which each added stream is felt.
func NewEngine() *sim.Server {
	return sim.NewServer(sim.Config{
		Steps: sim.StepModel{Base: 0.012, PerStream: 0.0011, PerPrompt: 0.00012},
		Slots: slots, Budget: 2048, PrefixCache: true, Noise: 0.03, Seed: rand.Uint64(),
	})
}

// crowd is a set of clients, of which the first few are active. Each waits for
// its reply, so that a queue is bounded and clears soon after they leave.
type crowd struct {
	url    string
	client *http.Client
	active atomic.Int64
	// stamping has the agents put the time at the start of their prompts.
	stamping atomic.Bool
}

func (c *crowd) run(ctx context.Context, size int) {
	var clients sync.WaitGroup
	for place := range int64(size) {
		clients.Go(func() {
			for pause(ctx, time.Duration(2*rand.Float64()*float64(thinkTime))) {
				if place < c.active.Load() {
					c.ask(ctx, place%2 == 0)
				}
			}
		})
	}
	clients.Wait()
}

// ask ignores failures, which the sidecar counts and shows.
func (c *crowd) ask(ctx context.Context, agent bool) {
	tenant, system := "chat", strings.Repeat("chat", systemTokens)
	if agent {
		tenant, system = "agents", strings.Repeat("tool", systemTokens)
	}
	if agent && c.stamping.Load() {
		system = time.Now().Format(time.RFC3339Nano) + system
	}
	body := fmt.Sprintf(`{"model":%q,"stream":true,"stream_options":{"include_usage":true},`+
		`"max_tokens":%d,"messages":[{"role":"system","content":%q},{"role":"user","content":%q}]}`,
		model, 50+rand.IntN(100), system, strings.Repeat("why ", 50+rand.IntN(200)))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(TenantHeader, tenant)
	if reply, err := c.client.Do(request); err == nil {
		_, _ = io.Copy(io.Discard, reply.Body)
		_ = reply.Body.Close()
	}
}

// pause says whether ctx outlasted it.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
