package sidecar

import (
	"io"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/tokenpace/tokenpace/internal/baseline"
)

const webHeaderTimeout = 30 * time.Second

func (p *process) healthRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	// Readiness ignores the upstream: the engine has probes of its own, and its model may take minutes to load.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if p.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	return mux
}

func (p *process) webServer() *http.Server {
	mux := p.healthRoutes()
	mux.Handle("/", p.board)
	mux.Handle("GET /metrics", p.metrics.Handler())
	mux.Handle("GET /api/v1/baseline", p.ofTarget((*baseline.Keeper).ExportHandler))
	mux.HandleFunc("/api/v1/baseline/reset", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodPost:
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "a reset needs POST", http.StatusMethodNotAllowed)
		case !p.options.AdminAPI:
			http.Error(w, "the admin API is off; start with --web.enable-admin-api", http.StatusForbidden)
		default:
			p.ofTarget((*baseline.Keeper).ResetHandler).ServeHTTP(w, r)
		}
	})
	if p.options.Pprof {
		// Without /debug/pprof/cmdline, which would show an upstream URL's credentials.
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return p.newServer(mux)
}

func (p *process) newServer(mux *http.ServeMux) *http.Server {
	return &http.Server{
		Handler: mux, ReadHeaderTimeout: webHeaderTimeout, IdleTimeout: clientIdleTimeout,
		ErrorLog: p.warnings.asLog("the web listener met an error"),
	}
}

// ofTarget serves the baselines of the sidecar's upstream, or of the replica that ?instance= names.
func (p *process) ofTarget(handler func(*baseline.Keeper) http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		targets, instance := p.listTargets(), r.URL.Query().Get("instance")
		for _, t := range targets {
			if t.instance == instance || instance == "" && len(targets) == 1 {
				handler(t.keeper).ServeHTTP(w, r)
				return
			}
		}
		http.Error(w, "name a replica with ?instance=, as /api/v1/status lists it", http.StatusNotFound)
	})
}
