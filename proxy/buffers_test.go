package proxy

import (
	"bytes"
	"io"
	"net"
	"testing"
)

// measuredReader notes the room behind the buffers that it is given.
type measuredReader struct{ room int }

func (r *measuredReader) Read(p []byte) (int, error) {
	r.room = max(r.room, cap(p))
	return copy(p, bytes.Repeat([]byte("\n"), len(p))), nil
}

func TestAnUploadHoldsNoMoreThanWasBookedForIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := newBuffers().dialer(&net.Dialer{})(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for length, want := range map[int64]int{1: smallBuffer, smallBuffer + 1: smallBuffer + 1, largeBuffer + 1: http1UploadBuffer} {
		var body measuredReader
		if n, err := io.Copy(conn, io.LimitReader(&body, length)); n != length || err != nil || body.room != want {
			t.Errorf("%d of %d bytes went through a buffer of %d, want %d: %v", n, length, body.room, want, err)
		}
	}
}
