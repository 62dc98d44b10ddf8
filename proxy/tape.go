package proxy

import (
	"errors"
	"io"
	"sync"
	"time"
)

const (
	maxTape = 256 << 10
	// A stale connection shows within a round trip, so a request that waits in
	// the upstream's queue need not hold its copy for long.
	tapeLife = 2 * time.Second
)

var errNoCopy = errors.New("the request's body is no longer held")

// tape keeps the start of a body for a short time, so that it can be sent
// again. An abandoned attempt may still be reading when the next begins, so
// each has a playhead of its own.
type tape struct {
	source io.Reader
	expiry *time.Timer
	// reading is held across a read of source; mu never is.
	reading sync.Mutex

	mu       sync.Mutex
	recorded []byte
	size     int64
	dropped  bool
	rewound  bool
}

func newTape(source io.Reader) *tape {
	t := &tape{source: source}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expiry = time.AfterFunc(tapeLife, t.drop)
	return t
}

func (t *tape) rewind() (io.ReadCloser, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dropped {
		return nil, errNoCopy
	}
	t.rewound = true
	return &playhead{tape: t}, nil
}

func (t *tape) drop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expiry.Stop()
	// After a rewind, a playhead may still need the copy.
	if t.dropped = true; !t.rewound {
		t.recorded = nil
	}
}

func (t *tape) record(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.size += int64(len(p))
	if !t.dropped {
		t.recorded = append(t.recorded, p...)
		t.dropped = t.size > maxTape
	}
}

type playhead struct {
	tape   *tape
	offset int64
}

func (h *playhead) Read(p []byte) (n int, err error) {
	t := h.tape
	t.reading.Lock()
	defer t.reading.Unlock()
	t.mu.Lock()
	recorded, size := t.recorded, t.size
	t.mu.Unlock()
	switch {
	case h.offset == size:
		n, err = t.source.Read(p)
		t.record(p[:n])
	case h.offset < int64(len(recorded)):
		n = copy(p, recorded[h.offset:])
	default:
		err = errNoCopy
	}
	h.offset += int64(n)
	return n, err
}

func (h *playhead) Close() error { return nil }
