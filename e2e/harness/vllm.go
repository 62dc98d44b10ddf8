package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tokenpace/tokenpace/e2e/testmodel"
)

// VLLMSlots is the --max-num-seqs of every VLLM.
const VLLMSlots = 16

// vllmStart bounds the start of a server, which imports PyTorch twice.
const vllmStart = 4 * time.Minute

// Scheduler is one of vLLM's two, and so names a server.
type Scheduler string

// The schedulers.
const (
	Synchronous  Scheduler = "synchronous"
	Asynchronous Scheduler = "asynchronous"
	// Cramped is the synchronous one with a KV cache of 5,120 tokens, and default flags for usage: it reports no cached tokens.
	Cramped Scheduler = "cramped"
)

// VLLM is real vLLM whose forward pass is a sleep, as e2e/vllm installs it. It
// parses tool calls and reports cached tokens.
type VLLM struct {
	// URL is http://host:port.
	URL string

	t       T
	process *Process
	dir     string
}

// VLLMs shares servers between the tests of a package, since one takes up to a
// minute to start. The zero value is ready. Call Stop when the tests have run.
type VLLMs struct {
	turn    sync.Mutex
	owner   standalone
	running map[Scheduler]*VLLM
}

// Take gives a test an idle server at the usual Steps, and starts one if the last
// was killed. Tests take turns, since the front end needs a core to keep time.
func (s *VLLMs) Take(t T, scheduler Scheduler) *VLLM {
	t.Helper()
	s.turn.Lock()
	t.Cleanup(s.turn.Unlock)
	v := s.running[scheduler]
	if v == nil || v.process.Exited() {
		v = startVLLM(outliving{t, &s.owner}, scheduler)
		if s.running == nil {
			s.running = map[Scheduler]*VLLM{}
		}
		s.running[scheduler] = v
	}
	v.t = t
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("output of vLLM:\n%s", v.process.tail())
		}
	})
	v.SetSteps(Steps{})
	Eventually(t, func() error {
		m := v.Scrape()
		busy := m.Sum("vllm:num_requests_running") + m.Sum("vllm:num_requests_waiting")
		return Want(busy == 0, "vLLM still has %v requests of the last test", busy)
	})
	return v
}

// Stop ends the servers.
func (s *VLLMs) Stop() {
	for _, cleanup := range slices.Backward(s.owner.cleanups) {
		cleanup()
	}
}

// outliving reports to a test, and leaves the cleaning up to an owner that lives longer.
type outliving struct {
	T
	owner *standalone
}

func (o outliving) Cleanup(f func()) { o.owner.Cleanup(f) }
func (o outliving) TempDir() string  { return o.owner.TempDir() }
func (o outliving) Failed() bool     { return false }

// VLLMScript runs the server and its benchmark.
func VLLMScript() string { return filepath.Join(Root(), "e2e", "vllm", "vllm.sh") }

func startVLLM(t T, scheduler Scheduler) *VLLM {
	t.Helper()
	addr := FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	v := &VLLM{URL: "http://" + addr, t: t, dir: t.TempDir()}
	args := []string{
		"serve", port, "--max-num-seqs", strconv.Itoa(VLLMSlots), "--enable-auto-tool-choice", "--tool-call-parser", "hermes",
	}
	switch scheduler {
	case Cramped:
		args = append(args, "--num-gpu-blocks-override", "320", "--max-model-len", "4096")
	case Asynchronous:
		args = append(args, "--enable-prompt-tokens-details", "--async-scheduling")
	case Synchronous:
		args = append(args, "--enable-prompt-tokens-details")
	}
	v.process = Start(t, Command{Name: VLLMScript(), Args: args, Env: []string{
		"SLEEPGPU_CONTROL=" + v.controlPath(), "SLEEPGPU_TRUTH=" + v.truthPath(),
	}})
	// The first request also compiles the chat template, which would hold up a test's.
	Within(t, vllmStart, func() error {
		if v.process.Exited() {
			t.Fatalf("vLLM has ended:\n%s", v.process.tail())
		}
		_, err := Chat{MaxTokens: 2}.To(v.URL).Do(context.Background())
		return err
	})
	return v
}

func (v *VLLM) controlPath() string { return filepath.Join(v.dir, "control.json") }
func (v *VLLM) truthPath() string   { return filepath.Join(v.dir, "truth.jsonl") }

// Steps sets the made-up time of a step: Base, and 0.4 ms a stream, 0.2 µs a
// context token and 0.15 ms a prompt token, all times Slowdown.
type Steps struct {
	Base     float64 `json:"base,omitempty"`     // seconds; 0 means 0.03
	Slowdown float64 `json:"slowdown,omitempty"` // 0 means 1
}

// SetSteps takes effect from the next step.
func (v *VLLM) SetSteps(steps Steps) {
	v.t.Helper()
	encoded, err := json.Marshal(steps)
	Check(v.t, err)
	Check(v.t, os.WriteFile(v.controlPath()+".new", encoded, 0o644))
	Check(v.t, os.Rename(v.controlPath()+".new", v.controlPath()))
}

// Kill ends the server at once.
func (v *VLLM) Kill() { v.process.Kill() }

// Freeze stops the engine's process, and leaves its API server running.
func (v *VLLM) Freeze() (thaw func()) {
	v.t.Helper()
	pid := v.process.PID()
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, pid))
	Check(v.t, err)
	signal := func(signal syscall.Signal) {
		for child := range strings.FieldsSeq(string(children)) {
			id, _ := strconv.Atoi(child)
			Check(v.t, syscall.Kill(id, signal))
		}
	}
	signal(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signal(syscall.SIGCONT) })
	v.t.Cleanup(thaw)
	return thaw
}

// Scrape reads /metrics.
func (v *VLLM) Scrape() Metrics {
	v.t.Helper()
	return Scrape(v.t, v.URL+"/metrics")
}

// Truth is an engine's own figures for one request, in seconds.
type Truth struct {
	ID           string  `json:"id"`
	Queue        float64 `json:"queue"`
	Prefill      float64 `json:"prefill"`
	Decode       float64 `json:"decode"`
	InputTokens  int64   `json:"input_tokens"`
	OutputTokens int64   `json:"output_tokens"`
}

// TPOT is the engine's pace.
func (t Truth) TPOT() float64 { return t.Decode / float64(t.OutputTokens-1) }

// Truths gives the figures of each finished request, by the id that the request log has.
func (v *VLLM) Truths() map[string]Truth {
	v.t.Helper()
	content, err := os.ReadFile(v.truthPath())
	Check(v.t, err)
	truths := map[string]Truth{}
	for line := range bytes.Lines(content[:bytes.LastIndexByte(content, '\n')+1]) {
		var truth Truth
		Check(v.t, json.Unmarshal(line, &truth))
		truths[truth.ID] = truth
	}
	return truths
}

// Saying has a VLLM answer with the text. A word of testmodel.Prompt is one token, and any other byte is one.
func (c Chat) Saying(text string) Chat {
	c.MaxTokens = len(text) + 1
	return c.With("vllm_xargs", map[string]string{"say": text})
}

// CallingTool has a VLLM answer with a call whose argument has so many tokens. About 50 more frame it.
func (c Chat) CallingTool(tokens int) Chat {
	query := testmodel.Prompt(tokens, uint64(tokens))
	tool := map[string]any{
		"type": "function", "function": map[string]any{"name": "lookup", "parameters": map[string]string{"type": "object"}},
	}
	call := `{"name": "lookup", "arguments": {"q": "` + strings.TrimSpace(query) + `"}}`
	return c.Saying("<tool_call>\n"+call+"\n</tool_call>").With("tools", []any{tool})
}

// With sets one more field of the body.
func (c Chat) With(name string, value any) Chat {
	extra := map[string]any{}
	maps.Copy(extra, c.Extra)
	extra[name], c.Extra = value, extra
	return c
}

// Unstreamed asks for the reply whole.
func (c Chat) Unstreamed() Chat {
	c.NoUsage = true
	return c.With("stream", false)
}
