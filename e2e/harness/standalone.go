package harness

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
)

// Standalone runs body outside `go test`, cleans up after it, and says whether it passed.
func Standalone(body func(T)) bool {
	t := &standalone{}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			for _, cleanup := range slices.Backward(t.cleanups) {
				cleanup()
			}
		}()
		body(t)
	}()
	<-done
	return !t.Failed()
}

type standalone struct {
	failed   atomic.Bool
	cleanups []func()
}

func (*standalone) Helper()                         {}
func (*standalone) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (t *standalone) Failed() bool                  { return t.failed.Load() }
func (t *standalone) Cleanup(f func())              { t.cleanups = append(t.cleanups, f) }

func (t *standalone) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf("FAIL: "+format, args...)
}

func (t *standalone) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *standalone) TempDir() string {
	dir, err := os.MkdirTemp("", "tokenpace-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
