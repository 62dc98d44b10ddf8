package wire

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"iter"
)

// A small body must not cost much CPU. Each limit is in decoded bytes, on top of gzipMaxRatio times the compressed size.
const (
	gzipMaxRatio = 200
	// Past this, events are skipped until the ratio is back.
	gzipParseLimit = 64 << 20
	// Past this, decoding stops for good. It costs far less than parsing, and later events need it.
	gzipDecodeLimit = 1 << 30
	// A line costs about as much to frame as this many bytes to decode.
	gzipLineCost = 256
)

// inflateMemory is about what a gzip decoder holds: its window, its tables and its stack.
const inflateMemory = 64 << 10

// inflater decodes gzip that is pushed to it. The standard decoder pulls, so it
// runs as a coroutine that yields whenever it has used up its input.
type inflater struct {
	input      []byte
	compressed int64
	parsed     int64
	failure    Failure

	needInput func(struct{}) bool
	resume    func() (struct{}, bool)
	close     func()
}

func newInflater(output func([]byte)) *inflater {
	z := &inflater{}
	z.resume, z.close = iter.Pull(func(yield func(struct{}) bool) {
		z.needInput = yield
		z.failure = z.decode(output)
	})
	return z
}

// write decodes p as far as it goes, and names a failure once there is one.
func (z *inflater) write(p []byte) Failure {
	z.input = p
	z.compressed += int64(len(p))
	z.resume()
	z.input = nil
	return z.failure
}

// mayParse says whether n more decoded bytes are within the ratio, and if so counts them.
func (z *inflater) mayParse(n int) bool {
	if z.parsed+int64(n) > gzipParseLimit+gzipMaxRatio*z.compressed {
		return false
	}
	z.parsed += int64(n)
	return true
}

func (z *inflater) decode(output func([]byte)) Failure {
	reader, err := gzip.NewReader(z)
	if err != nil {
		return CorruptGzip
	}
	// Otherwise the reader holds a member's last bytes back until the next member begins.
	reader.Multistream(false)
	buffer := make([]byte, keptBuffer)
	for decoded := int64(0); decoded <= gzipDecodeLimit+gzipMaxRatio*z.compressed; {
		n, err := reader.Read(buffer)
		lines := bytes.Count(buffer[:n], []byte("\n")) + bytes.Count(buffer[:n], []byte("\r"))
		decoded += int64(n + gzipLineCost*lines)
		output(buffer[:n])
		if errors.Is(err, io.EOF) {
			err = reader.Reset(z)
			reader.Multistream(false)
		}
		if err != nil {
			return CorruptGzip
		}
	}
	return GzipRatio
}

// ReadByte keeps the decoder from wrapping the inflater in a buffer of its own.
func (z *inflater) ReadByte() (byte, error) {
	for len(z.input) == 0 {
		if !z.needInput(struct{}{}) {
			return 0, io.ErrUnexpectedEOF
		}
	}
	c := z.input[0]
	z.input = z.input[1:]
	return c, nil
}

func (z *inflater) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	p[0], err = z.ReadByte()
	if err != nil {
		return 0, err
	}
	n = copy(p[1:], z.input)
	z.input = z.input[n:]
	return n + 1, nil
}
