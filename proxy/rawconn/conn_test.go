package rawconn

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// connect gives both ends of a connection on loopback.
func connect(t *testing.T) (*Conn, *net.TCPConn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := Dial(context.Background(), &net.Dialer{}, listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return Under(near), far.(*net.TCPConn)
}

func TestMoreThanTheSocketsHoldPassesBothWays(t *testing.T) {
	near, far := connect(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = io.Copy(far, far)
		_ = far.Close()
	}()
	go func() {
		_, _ = near.Write(sent)
		_ = near.CloseWrite()
	}()
	if got, err := io.ReadAll(near); err != nil || !bytes.Equal(got, sent) || near.RoundTrip() <= 0 {
		t.Errorf("%d of %d bytes came back (%v), with a round trip of %v", len(got), len(sent), err, near.RoundTrip())
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	near, _ := connect(t)
	_ = near.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := near.Read(make([]byte, 1))
	if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "read" || !op.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a deadline gave %#v", err)
	}
	_ = near.Close()
	if _, err := near.Write([]byte("x")); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a write after Close gave %v", err)
	}
}

func TestOnCloseIsCalledOnceUnlessStopped(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		near, _ := connect(t)
		calls := 0
		stopEarlier := near.OnClose(func() { t.Error("a replaced function was called") })
		stop := near.OnClose(func() { calls++ })
		stopEarlier()
		if stopped {
			stop()
		}
		_, _ = near.Close(), near.Close()
		if stopped && calls != 0 || !stopped && calls != 1 {
			t.Errorf("stopped: %v, and %d calls", stopped, calls)
		}
	}
}
