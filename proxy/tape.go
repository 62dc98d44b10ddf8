package proxy

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/proxy/budget"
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
	source  io.Reader
	length  int64 // -1 if unknown
	onClose func()
	expiry  *time.Timer
	budget  *budget.Budget
	spare   budget.Spare
	// reading is held across a read of source; mu never is, nor across a call to the budget.
	reading sync.Mutex

	mu       sync.Mutex
	recorded []byte
	size     int64
	stopped  bool
	rewound  bool
}

func newTape(req *http.Request, memory *budget.Budget, onClose func()) *tape {
	t := &tape{source: req.Body, length: req.ContentLength, onClose: onClose, budget: memory}
	t.spare.Drop = t.stop
	t.expiry = time.AfterFunc(tapeLife, t.release)
	return t
}

func (t *tape) rewind() (io.ReadCloser, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size > int64(len(t.recorded)) {
		return nil, errNoCopy
	}
	t.rewound = true
	return &playhead{tape: t}, nil
}

// stop ends the recording. After a rewind, a playhead may still need the copy.
func (t *tape) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	if !t.rewound {
		t.recorded = nil
	}
}

func (t *tape) release() {
	t.stop()
	t.budget.ReleaseCopy(&t.spare)
}

func (t *tape) drop() {
	t.expiry.Stop()
	t.release()
}

// record runs under reading.
func (t *tape) record(p []byte) {
	if more := t.append(p); more > 0 && t.budget.KeepCopy(&t.spare, int64(more)) && t.grow(more) {
		t.append(p)
	} else if more != 0 {
		t.release()
		t.append(p)
	}
}

// append takes p, or else says how much more room that needs: -1 if too much.
func (t *tape) append(p []byte) (more int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	need, room := len(t.recorded)+len(p), cap(t.recorded)
	switch {
	case t.stopped:
	case need > maxTape:
		return -1
	case need > room:
		return min(max(need, 2*room, int(min(t.length, maxTape))), maxTape) - room
	default:
		t.recorded = append(t.recorded, p...)
	}
	t.size += int64(len(p))
	return 0
}

func (t *tape) grow(more int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.recorded = slices.Grow(t.recorded, cap(t.recorded)+more-len(t.recorded))
	}
	return !t.stopped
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

func (h *playhead) Close() error {
	h.tape.onClose()
	return nil
}
