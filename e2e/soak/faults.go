package main

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// injectFaults spreads one fault of each kind over a stage.
func (s *soak) injectFaults(stage time.Duration) {
	faults := []func(){
		s.collector.Stop,
		s.crashUpstream,
		s.rotateLog,
		s.collector.Restart,
		func() { s.writeConfig("slo: {ttft: soon}\n") },
		s.pauseSidecar,
		func() { s.writeConfig(fmt.Sprintf("slo: {ttft: %dms}\n", 100+s.rotations)) },
	}
	for _, fault := range faults {
		time.Sleep(stage / time.Duration(len(faults)+1))
		fault()
		for _, page := range []string{"/metrics", "/", "/api/v1/status", "/readyz"} {
			harness.Get(s.t, s.sidecar.WebURL+page)
		}
	}
}

func (s *soak) crashUpstream() {
	s.ledger.crashes.Add(1)
	s.upstream.Stop()
	time.Sleep(300 * time.Millisecond)
	s.upstream.Restart()
	s.ledger.crashes.Add(1)
}

func (s *soak) rotateLog() {
	s.rotations++
	harness.Check(s.t, os.Rename(s.sidecar.LogPath, fmt.Sprint(s.sidecar.LogPath, ".", s.rotations)))
	s.sidecar.Signal(syscall.SIGHUP)
}

func (s *soak) pauseSidecar() {
	s.sidecar.Signal(syscall.SIGSTOP)
	time.Sleep(500 * time.Millisecond)
	s.sidecar.Signal(syscall.SIGCONT)
}

func (s *soak) writeConfig(content string) {
	harness.Check(s.t, os.WriteFile(s.config, []byte(content), 0o644))
}
