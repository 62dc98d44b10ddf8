package vllm_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Nothing tells the sidecar of the engine's page, and usage has no cached tokens.
func TestDearerRequestsAreNamedWithDefaultFlags(t *testing.T) {
	const window = 5 * time.Second
	v := servers.Take(t, harness.Cramped)
	v.SetSteps(harness.Steps{Base: 0.015})
	s := harness.Serve(t, v.URL, "--verdict.window", window.String(), "--label", "tenant=X-Tenant")
	watch := harness.Watch(t, v.URL, "--interval", "1s", "--verdict.window", window.String())

	var stamped, lengthy atomic.Bool
	as := func(tenant string, chat harness.Chat) harness.Request {
		chat.Header = http.Header{"X-Tenant": {tenant}}
		return chat.To(s.URL)
	}
	harness.Clients(t, 2, func(random *rand.Rand) harness.Request { return as("chat", shortChat(random)) })
	harness.Clients(t, 6, func(random *rand.Rand) harness.Request {
		chat := shortChat(random)
		chat.Prompt, chat.MaxTokens = testmodel.Prompt(500, 1)+" "+chat.Prompt, 2*chat.MaxTokens
		if stamped.Load() {
			chat.Prompt = time.Now().Format(time.RFC3339Nano) + " " + chat.Prompt
		}
		if lengthy.Load() {
			chat.MaxTokens = 1200 + random.IntN(600)
		}
		return as("agents", chat)
	})
	s.AwaitVerdict(verdict.Healthy, "")
	staysIn(t, s, 2*window, verdict.Healthy)

	stamped.Store(true)
	got := s.AwaitVerdict(verdict.Degraded, verdict.CacheMisses)
	watch.AwaitVerdict(verdict.Degraded, verdict.CacheMisses)
	if !strings.Contains(got.Evidence, "hits fell") || !strings.Contains(got.Evidence, "tenant=agents") {
		t.Errorf("the evidence is %q", got.Evidence)
	}
	staysIn(t, s, window, verdict.Degraded)
	stamped.Store(false)
	s.AwaitVerdict(verdict.Healthy, "")

	lengthy.Store(true)
	for _, judge := range []*harness.Sidecar{s, watch} {
		judge.Await(func() error {
			got := judge.Verdict()
			return harness.Want(got.Cause == verdict.KVPressure, "want kv_pressure, got %s %s: %s", got.State, got.Cause, got.Evidence)
		})
		t.Log(judge.Verdict().Evidence)
	}
	stalls := s.Scrape()
	if agents, chat := stalls.Sum("tokenpace_caused_stall_seconds_total", "tenant=agents"),
		stalls.Sum("tokenpace_caused_stall_seconds_total", "tenant=chat"); agents < 2*chat || chat == 0 {
		t.Errorf("the agents caused %.1f s of stall, and the chats %.1f s", agents, chat)
	}

	logged := harness.Audit(t, s.LogPath, "--verdict.window", window.String()).Episodes
	for source, episodes := range map[string][]harness.Episode{"live": s.Status().Episodes, "logged": logged} {
		i := slices.IndexFunc(episodes, func(e harness.Episode) bool { return e.Cause == string(verdict.CacheMisses) })
		contended := slices.ContainsFunc(episodes, func(e harness.Episode) bool { return e.State == string(verdict.Contended) })
		if i < 0 || episodes[i].DrivenBy["tenant"] != "agents" || contended {
			t.Errorf("the %s episodes are %+v", source, episodes)
		}
	}
}
