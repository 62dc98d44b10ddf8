package sidecar

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/daemon"
	"github.com/tokenpace/tokenpace/internal/request"
)

// engineWithPage streams for ten seconds, and counts the requests for anything else.
type engineWithPage struct {
	page         func(w http.ResponseWriter, looks int64)
	looks        atomic.Int64
	sawAnyHeader atomic.Bool
}

func (e *engineWithPage) serve(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodPost {
		paced(100*time.Millisecond, 100*time.Millisecond, 100, finished+usageChunk(100, "")+terminator)(w, req)
		return
	}
	if req.Header.Get("Authorization") != "" || req.Header.Get("Cookie") != "" {
		e.sawAnyHeader.Store(true)
	}
	e.page(w, e.looks.Add(1))
}

func vllmPage(w http.ResponseWriter, looks int64) {
	_, _ = fmt.Fprintf(w, "vllm:num_requests_running 1\nvllm:kv_cache_usage_perc 0.5\nvllm:generation_tokens_total %d\n", 20*looks)
}

func TestTheEnginesPageIsFoundByItself(t *testing.T) {
	for name, c := range map[string]struct {
		upstream    string
		find        bool
		page        func(http.ResponseWriter, int64)
		least, most int64
		logged      bool
	}{
		"on loopback, while requests are in flight": {"user:secret@127.0.0.1:8000/v1", true, vllmPage, 12, 18, true},
		"not on another host":                       {"engine:8000", true, vllmPage, 0, 0, false},
		"not behind a router":                       {"127.0.0.1:8000/engine-b/v1", true, vllmPage, 0, 0, false},
		"again after one error": {
			"localhost:8000", true, func(w http.ResponseWriter, looks int64) {
				if looks == 4 {
					w.WriteHeader(http.StatusInternalServerError)
				}
				vllmPage(w, looks)
			}, 12, 18, true,
		},
		"on through one restart of two models": {
			"localhost:8000", true, func(w http.ResponseWriter, looks int64) {
				tokens := 20 * looks
				if looks < 4 {
					tokens += 1000
				}
				for _, model := range []string{"a", "b"} {
					_, _ = fmt.Fprintf(w, "vllm:num_requests_running{model_name=%[1]q} 1\nvllm:kv_cache_usage_perc{model_name=%[1]q} 0.5\n"+
						"vllm:generation_tokens_total{model_name=%[1]q} %d\n", model, tokens)
				}
			}, 12, 18, true,
		},
		"not when it is off":       {"127.0.0.1:8000", false, vllmPage, 0, 0, false},
		"once where there is none": {"localhost:8000", true, func(w http.ResponseWriter, _ int64) { http.NotFound(w, nil) }, 3, 3, false},
		"once where it wants a key": {
			"localhost:8000", true, func(w http.ResponseWriter, _ int64) { w.WriteHeader(http.StatusUnauthorized) }, 1, 1, false,
		},
		"not for long where engines take turns": {
			"localhost:8000", true, func(w http.ResponseWriter, looks int64) { vllmPage(w, looks+1000*(looks%2)) }, 3, 7, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			engine := &engineWithPage{page: c.page}
			adjust := func(o *Options) {
				o.Upstream, _ = daemon.ParseURL("http://" + c.upstream)
				o.FindEngine = c.find
			}
			withRig(t, engine.serve, adjust, func(t *testing.T, r *rig) {
				// No request begins or ends at the instant of a look, where either order is right.
				time.Sleep(50 * time.Millisecond)
				for range 3 {
					time.Sleep(5 * time.Minute)
					r.post(chatPath, chat("m"), "Authorization", "Bearer secret", "Cookie", "a=b")
				}
				first := r.records(3)[0].Engine
				if looks := engine.looks.Load(); looks < c.least || looks > c.most || engine.sawAnyHeader.Load() {
					t.Errorf("%d looks, want %d to %d; with a credential: %v", looks, c.least, c.most, engine.sawAnyHeader.Load())
				}
				if (first != nil) != c.logged || c.logged && (first.Name != "vLLM" || request.Value(first.CacheUse) != 0.5) {
					t.Errorf("the log has %+v", first)
				}
				if notes := r.notes.String(); strings.Contains(notes, "WARN") {
					t.Error(notes)
				}
			})
		})
	}
}

func TestAPrefillIsChargedForEachStreamThatItStalls(t *testing.T) {
	upstream := func(w http.ResponseWriter, req *http.Request) {
		timing := `,"timings":{"prompt_n":300,"prompt_ms":490,"predicted_n":11,"predicted_ms":100}`
		if body, _ := io.ReadAll(req.Body); strings.Contains(string(body), "long") {
			paced(500*time.Millisecond, 10*time.Millisecond, 11, finished+usageChunk(11, timing)+terminator)(w, req)
			return
		}
		paced(10*time.Millisecond, 10*time.Millisecond, 300, finished+usageChunk(300, "")+terminator)(w, req)
	}
	labelled := func(o *Options) { o.HeaderLabels = []HeaderLabel{{"tenant", "X-Tenant"}} }
	withRig(t, upstream, labelled, func(t *testing.T, r *rig) {
		for range 3 {
			go r.post(chatPath, chat("m"), "X-Tenant", "chat")
		}
		time.Sleep(time.Second)
		r.post(chatPath, `{"model":"m","stream":true,"prompt":"long"}`, "X-Tenant", "batch")
		time.Sleep(5 * time.Second)
		if got := request.Value(r.records(4)[0].CausedStall); got != 3*0.49 {
			t.Errorf("it caused %g s of stall", got)
		}
		r.expectSum(1.47, "tokenpace_caused_stall_seconds_total", `tenant="batch"`)
		r.expectSum(0, "tokenpace_caused_stall_seconds_total", `tenant="chat"`)
	})
}
