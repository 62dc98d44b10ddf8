package measure

import (
	"cmp"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

const (
	// trustedAfter is how many replies in a row must bear out a server's opening event.
	trustedAfter = 3
	// These bound the paths that are remembered.
	maxLearnedPaths = 64
	maxPathBytes    = 512
)

// Habits is what replies have shown of one upstream. It is safe for concurrent use, and its zero value knows nothing.
type Habits struct {
	// opensLate counts the replies in a row whose opening event came with the engine's first token.
	opensLate atomic.Int32

	mu sync.Mutex
	// operations are those of unknown paths that have carried a stream of tokens.
	operations map[string]string
}

func (h *Habits) opensWithFirstToken() bool { return h.opensLate.Load() >= trustedAfter }

func (h *Habits) noteOpening(withFirstToken bool) {
	switch {
	case !withFirstToken:
		h.opensLate.Store(0)
	case !h.opensWithFirstToken():
		h.opensLate.Add(1)
	}
}

// Operation names what an ended request did, or is empty if it is to leave no record.
// On an unknown path that is a stream in a known dialect, or the failure of a request for one.
// Meter is nil if there was no successful reply.
func (h *Habits) Operation(path string, asked wire.Request, meter *Meter, rec *request.Record) string {
	if asked.Operation != "" {
		return asked.Operation
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if meter != nil && meter.Reply().Operation != "" {
		if len(h.operations) < maxLearnedPaths && len(path) <= maxPathBytes {
			if h.operations == nil {
				h.operations = map[string]string{}
			}
			h.operations[path] = meter.Reply().Operation
		}
		return meter.Reply().Operation
	}
	failed := meter == nil && rec.Status/100 != 2 || meter != nil && meter.Reply().Failed
	if !failed {
		return ""
	}
	if asked.Resembles && rec.Status != http.StatusNotFound && rec.Status != http.StatusMethodNotAllowed {
		return cmp.Or(h.operations[path], request.Chat)
	}
	return h.operations[path]
}
