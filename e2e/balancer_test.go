package e2e

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// hangable is a mock engine behind a sidecar.
type hangable struct {
	*harness.Sidecar
	engine *harness.Upstream
	hung   atomic.Bool
}

func startHangable(t *testing.T) *hangable {
	h := &hangable{}
	h.engine = harness.StartUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.hung.Load() {
			harness.Script{harness.Hold(nil)}.ServeHTTP(w, r)
			return
		}
		harness.Completion(10, 10*time.Millisecond).ServeHTTP(w, r)
	}))
	h.Sidecar = harness.Serve(t, h.engine.URL, "--verdict.window", "2s", "--verdict.unexplained-ratio", "3")
	return h
}

// impatientClients give a request up after a second, and count those that were answered.
func impatientClients(t *testing.T, url string, n int) (answered *atomic.Int64) {
	answered = &atomic.Int64{}
	ctx, stop := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	for range n {
		clients.Go(func() {
			for ctx.Err() == nil {
				attempt, cancel := context.WithTimeout(ctx, time.Second)
				if reply, err := (harness.Chat{}).To(url).Do(attempt); err == nil && reply.Status == http.StatusOK {
					answered.Add(1)
				} else {
					time.Sleep(50 * time.Millisecond)
				}
				cancel()
			}
		})
	}
	t.Cleanup(func() { stop(); clients.Wait() })
	return answered
}

func TestHAProxyTakesOutAHungReplicaAndBringsItBack(t *testing.T) {
	t.Parallel()
	good, bad, addr := startHangable(t), startHangable(t), harness.FreeAddr(t)
	env := []string{"BIND=" + addr}
	for number, h := range map[string]*hangable{"1": good, "2": bad} {
		_, port, _ := net.SplitHostPort(strings.TrimPrefix(h.WebURL, "http://"))
		env = append(env, "REPLICA_"+number+"="+strings.TrimPrefix(h.URL, "http://"), "HEALTH_PORT_"+number+"="+port)
	}
	config := filepath.Join(harness.Root(), "deploy", "haproxy", "haproxy.cfg")
	haproxy := harness.Start(t, harness.Command{Name: "haproxy", Args: []string{"-db", "-f", config}, Env: env})
	answered := impatientClients(t, "http://"+addr, 4)
	awaitMore := func(what string, count func() int) {
		t.Helper()
		before := count()
		haproxy.Await(func() error { return harness.Want(count() > before+10, "%s: only %d more", what, count()-before) })
	}
	bad.AwaitVerdict(verdict.Healthy, "")

	bad.hung.Store(true)
	bad.AwaitVerdict(verdict.Contended, verdict.Stalled)
	haproxy.AwaitOutput("Server fit/replica-2 is DOWN")
	bad.engine.AwaitActive(0)
	awaitMore("answers from the other replica", func() int { return int(answered.Load()) })

	bad.hung.Store(false)
	bad.AwaitVerdict(verdict.Healthy, "")
	awaitMore("requests to the replica that has recovered", bad.engine.Requests)
	if strings.Contains(haproxy.Output(), "replica-1 is DOWN") {
		t.Error("the good replica was taken out")
	}

	// With both checks failing, requests still get through.
	good.engine.Stop()
	bad.engine.Stop()
	haproxy.AwaitOutput("has no server available")
	reply, err := harness.Chat{}.To("http://" + addr).Do(t.Context())
	if err != nil || reply.Header.Get("Content-Type") != "application/json" {
		t.Errorf("want a sidecar's own error, and not HAProxy's page: %+v, %v", reply, err)
	}
}
