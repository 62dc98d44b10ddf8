// Package harness starts tokenpace and the programs around it on loopback, and
// reads what they put out. Whatever it starts is stopped when the test ends.
package harness

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Patience bounds every wait. It is long because it only runs out when a test fails.
const Patience = 60 * time.Second

// T is the part of testing.TB that the harness needs.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Check ends the test on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually polls until condition returns nil, and fails with its last error after Patience.
func Eventually(t T, condition func() error) {
	t.Helper()
	Within(t, Patience, condition)
}

// Within is Eventually with a limit of the caller's.
func Within(t T, limit time.Duration, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(pause)
	}
}

// Want is nil if ok and otherwise the message. It suits conditions for Eventually.
func Want(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Receive waits for a value from a channel, or for its closing.
func Receive[V any](t T, from <-chan V, what string) (value V) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("waited %v for %s", Patience, what)
	}
	return value
}

// Root is the top of the repository, which holds the working directory.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "tokenpace")); err == nil {
			return dir
		}
	}
	panic("the working directory is outside the repository")
}

// WriteFile puts content in a new temporary directory and returns the path.
func WriteFile(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// FreeAddr reserves a loopback host:port until the test ends. A socket stays
// bound to it without listening, so the kernel gives the port to nobody else,
// and connections are refused for as long as no server of the test's listens there.
func FreeAddr(t T) string {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	Check(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	Check(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	// Servers differ in which of the two they set.
	Check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	Check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	bound, err := unix.Getsockname(fd)
	Check(t, err)
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(bound.(*unix.SockaddrInet4).Port))
}
