package wire

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// A compressed request is decoded at one go, so these bound the time that it takes from other streams.
const (
	maxCompressedRequest = 256 << 10
	maxDecodedRequest    = 2 << 20
	// zstdWindow is the largest that HTTP allows (RFC 9659).
	zstdWindow = 8 << 20
)

// compressedBody holds the start of a compressed request until it is needed.
type compressedBody struct {
	encoding string
	held     buffer
	closed   bool
}

// newCompressedBody returns nil for a body that is not compressed.
func newCompressedBody(encoding string, budget Budget) *compressedBody {
	encoding = strings.ToLower(strings.TrimSpace(encoding))
	if encoding == "" || encoding == "identity" {
		return nil
	}
	return &compressedBody{encoding: encoding, held: buffer{limit: maxCompressedRequest, budget: budget}}
}

func (c *compressedBody) write(p []byte) {
	c.closed = c.closed || !c.held.add(p[:min(len(p), maxCompressedRequest-len(c.held.bytes))])
}

// decode passes what is held to the skimmer, as far as it can be decoded, and lets go of it.
func (c *compressedBody) decode(skim *skimmer) {
	defer c.held.reset()
	c.closed = true
	memory := inflateMemory
	if c.encoding == "zstd" {
		memory += zstdWindow
	}
	if len(c.held.bytes) == 0 || !c.held.budget.Take(memory) {
		return
	}
	defer c.held.budget.Give(memory)
	reader, err := c.open()
	if err != nil {
		return
	}
	defer reader.Close()
	piece := make([]byte, keptBuffer)
	for decoded := 0; decoded < maxDecodedRequest && err == nil; {
		var n int
		n, err = reader.Read(piece)
		skim.write(piece[:n])
		decoded += n
	}
}

func (c *compressedBody) open() (io.ReadCloser, error) {
	source := bytes.NewReader(c.held.bytes)
	switch c.encoding {
	case "zstd":
		decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(zstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case "deflate":
		return zlib.NewReader(source)
	}
	return gzip.NewReader(source)
}
