package baseline

import (
	"encoding/json"
	"net/http"
	"time"
)

// ExportHandler serves the baselines in the form that --baseline.seed reads.
func (k *Keeper) ExportHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		data, err := encode(k.id, k.source.Baselines(), time.Now())
		if err != nil {
			http.Error(w, "encoding the baselines: "+err.Error(), http.StatusInternalServerError)
			return
		}
		writeJSON(w, data)
	})
}

// resetReply is the answer to a reset.
type resetReply struct {
	// KeptAs is the file that holds the old baselines, if there is a state directory.
	KeptAs string `json:"kept_as,omitempty"`
	// Previous is the old baselines, as an export.
	Previous json.RawMessage `json:"previous"`
}

// ResetHandler starts every baseline afresh on a POST, unless a page of another origin sent it.
func (k *Keeper) ResetHandler() http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "a reset needs POST", http.StatusMethodNotAllowed)
			return
		}
		now := time.Now()
		old, keptAs, err := k.reset(now)
		if err != nil {
			k.log.Error("baseline reset failed", "client", r.RemoteAddr, "error", err)
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		k.log.Warn("baselines reset", "id", k.id, "client", r.RemoteAddr, "models", len(old.Models), "kept_as", keptAs)
		data, err := encode(k.id, old, now)
		if err == nil {
			data, err = json.Marshal(resetReply{keptAs, data})
		}
		if err != nil {
			http.Error(w, "the baselines were reset, but cannot be shown: "+err.Error(), http.StatusInternalServerError)
			return
		}
		writeJSON(w, append(data, '\n'))
	}))
}

func writeJSON(w http.ResponseWriter, data []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(data)
}
