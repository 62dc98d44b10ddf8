package sidecar

import (
	"io"
	"net/http"
	"net/http/pprof"
	"time"
)

const webHeaderTimeout = 30 * time.Second

func (s *Sidecar) webServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("/", s.board)
	mux.Handle("GET /metrics", s.store.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	// Readiness ignores the upstream: the engine has probes of its own, and its model may take minutes to load.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.Handle("GET /api/v1/baseline", s.keeper.ExportHandler())
	mux.HandleFunc("/api/v1/baseline/reset", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodPost:
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "a reset needs POST", http.StatusMethodNotAllowed)
		case !s.options.AdminAPI:
			http.Error(w, "the admin API is off; start with --web.enable-admin-api", http.StatusForbidden)
		default:
			s.keeper.ResetHandler().ServeHTTP(w, r)
		}
	})
	if s.options.Pprof {
		// Without /debug/pprof/cmdline, which would show an upstream URL's credentials.
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return &http.Server{
		Handler: mux, ReadHeaderTimeout: webHeaderTimeout, IdleTimeout: clientIdleTimeout,
		ErrorLog: s.warnings.asLog("the web listener met an error"),
	}
}
