package askusage

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/tokenpace/tokenpace/internal/wire"
	"github.com/tokenpace/tokenpace/proxy/budget"
)

const (
	// firstBuffer is where the buffer for a body of unknown length starts.
	firstBuffer = 16 << 10
	// editCopies is how many copies wire.AskForUsage makes of a body.
	editCopies = 2
)

var errReleased = errors.New("the request's body is no longer held")

// heldBody is the one copy of a request's body, kept until the reply's header.
type heldBody struct {
	memory budget.Account
	freed  sync.Once
	// data is behind a pointer that can be cleared, since a request and its GetBody live as long as the reply.
	data atomic.Pointer[[]byte]
}

func (h *heldBody) release() {
	h.data.Store(nil)
	h.freed.Do(h.memory.Close)
}

// fill reads as much of the body as the limit and the budget allow, and says whether that was all.
func (h *heldBody) fill(req *http.Request, limit int64) (whole bool) {
	var data []byte
	h.data.Store(&data)
	// One byte more than the length lets a read find the end.
	size := req.ContentLength + 1
	if req.ContentLength < 0 {
		size = min(firstBuffer, limit+1)
	}
	for ; size > int64(cap(data)) && h.memory.Take(int(size)); size = min(2*size, limit+1) {
		outgrown := cap(data)
		data = append(make([]byte, 0, size), data...)
		h.memory.Give(outgrown)
		for len(data) < cap(data) {
			n, err := req.Body.Read(data[len(data):cap(data)])
			data = data[:len(data)+n]
			if err != nil {
				return errors.Is(err, io.EOF) && int64(len(data)) <= limit
			}
		}
	}
	return false
}

// splice puts text in place of the bytes from start up to end. The zero value changes nothing.
type splice struct {
	start, end int
	text       []byte
}

// askForUsage gives the change that asks for usage, or nil for none.
func (h *heldBody) askForUsage() (change *splice, model string) {
	original := *h.data.Load()
	if !h.memory.Take(editCopies * len(original)) {
		return nil, ""
	}
	defer h.memory.Give(editCopies * len(original))
	edited, model := wire.AskForUsage(original)
	if edited == nil {
		return nil, ""
	}
	start := 0
	tail := 0
	shorter := min(len(original), len(edited))
	for start < shorter && original[start] == edited[start] {
		start++
	}
	for start+tail < shorter && original[len(original)-1-tail] == edited[len(edited)-1-tail] {
		tail++
	}
	return &splice{start, len(original) - tail, bytes.Clone(edited[start : len(edited)-tail])}, model
}

// in gives req with the whole body, changed.
func (h *heldBody) in(req *http.Request, change splice) *http.Request {
	req = req.WithContext(req.Context())
	if req.ContentLength >= 0 {
		req.ContentLength += int64(len(change.text) - (change.end - change.start))
	}
	req.GetBody = func() (io.ReadCloser, error) {
		held := h.data.Load()
		if held == nil {
			return nil, errReleased
		}
		// MultiReader lets go of each part once it is read.
		return io.NopCloser(io.MultiReader(bytes.NewReader((*held)[:change.start]),
			bytes.NewReader(change.text), bytes.NewReader((*held)[change.end:]))), nil
	}
	req.Body, _ = req.GetBody()
	return req
}

// passOn gives req with what has been read, followed by what has not.
func (h *heldBody) passOn(req *http.Request) *http.Request {
	req = req.WithContext(req.Context())
	req.Body = io.NopCloser(io.MultiReader(bytes.NewReader(*h.data.Swap(nil)), marker(h.release), req.Body))
	return req
}

// marker is an empty reader that is called when it is reached.
type marker func()

func (m marker) Read([]byte) (int, error) {
	m()
	return 0, io.EOF
}
