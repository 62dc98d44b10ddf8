package rawconn

import (
	"io"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

// awaitHangUp waits for the peer's FIN or reset, and takes no error off the socket.
func awaitHangUp(c *Conn, event int16) {
	_ = c.raw.Control(func(fd uintptr) {
		for err := error(unix.EINTR); err == unix.EINTR; { //nolint:errorlint // a bare errno
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, 20_000)
		}
	})
}

func TestOnlyAnOrderlyCloseOrAnUnwrittenRequestIsProof(t *testing.T) {
	// Each letter is a step. The peer takes the request (T), closes (F) or resets (R). This side writes (w) or reads (r).
	for steps, want := range map[string]bool{
		"Fw": true, "Fwr": true, "Fww": true, "Fr": true, "F": true, "Rw": true, "Rrw": true,
		"wTF": false, "wTFr": false, "wTFw": false,
		"wTR": false, "wTRr": false, "wTRw": false, "wTRrw": false, "wTRwr": false, "wTRww": false,
		"w": false,
	} {
		near, far := connect(t)
		exchange(t, near, far)
		offset, hungUp := near.Written(), false
		for _, step := range steps {
			switch step {
			case 'w':
				_, _ = near.Write([]byte("request"))
				if hungUp {
					awaitHangUp(near, 0)
				}
			case 'r':
				_, _ = near.Read(make([]byte, 1))
			case 'T':
				_, _ = io.ReadFull(far, make([]byte, len("request")))
			case 'R':
				_ = far.SetLinger(0)
				fallthrough
			case 'F':
				_, hungUp = far.Close(), true
				awaitHangUp(near, unix.POLLRDHUP)
			}
		}
		_ = near.Close()
		if near.ClosedBefore(offset) != want {
			t.Errorf("%s: ClosedBefore is not %v", steps, want)
		}
	}
}

// exchange makes the peer delay its acknowledgements, as it does on a connection in use.
func exchange(t *testing.T, near *Conn, far *net.TCPConn) {
	buffer := make([]byte, 1)
	for range 20 {
		for _, step := range []func([]byte) (int, error){near.Write, far.Read, far.Write, near.Read} {
			if _, err := step(buffer); err != nil {
				t.Fatal(err)
			}
		}
	}
}
