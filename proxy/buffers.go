package proxy

import (
	"net/http"
	"strings"
	"sync"
)

const (
	// smallBuffer holds several events, yet costs little for each of thousands of open streams.
	smallBuffer = 2 << 10
	// largeBuffer is for bulk transfers, which are short and few.
	largeBuffer = 32 << 10
)

// bufferPool implements httputil.BufferPool.
type bufferPool struct {
	size int
	pool sync.Pool
}

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, b.size)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put(&buffer) }

func (p *Proxy) buffersFor(resp *http.Response) *bufferPool {
	kind := resp.Header.Get("Content-Type")
	if strings.Contains(kind, "event-stream") || strings.Contains(kind, "ndjson") {
		return p.small
	}
	return p.large
}
