package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/eval/testmodel"
)

const llamaServer = "llama-server"

// stack is llama.cpp on the test model, behind `tokenpace serve --phases estimate`, on loopback.
type stack struct {
	dir, logPath       string
	llamaURL, proxyURL string
	llama, sidecar     *exec.Cmd
}

func startStack(ctx context.Context) (*stack, error) {
	dir, err := os.MkdirTemp("", "tokenpace-phases")
	if err != nil {
		return nil, err
	}
	s := &stack{dir: dir, logPath: filepath.Join(dir, "requests.jsonl")}
	if err := s.start(ctx); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *stack) start(ctx context.Context) error {
	model, binary := filepath.Join(s.dir, "tiny.gguf"), filepath.Join(s.dir, "tokenpace")
	if err := testmodel.WriteFile(model, testmodel.DefaultSize()); err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/tokenpace/tokenpace/cmd/tokenpace").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w: %s", err, output)
	}
	addrs, err := freeAddrs(3)
	if err != nil {
		return err
	}
	s.llamaURL, s.proxyURL = "http://"+addrs[0], "http://"+addrs[1]
	host, port, _ := strings.Cut(addrs[0], ":")
	s.llama, err = startProgram(ctx, s.llamaURL+"/health", llamaServer, "-m", model, "--host", host, "--port", port,
		"-np", "4", "-c", "16384", "-t", "1", "--threads-http", "128", "--cache-ram", "0")
	if err != nil {
		return err
	}
	s.sidecar, err = startProgram(ctx, "http://"+addrs[2]+"/readyz", binary, "serve", "--upstream", s.llamaURL,
		"--listen", addrs[1], "--web.listen-address", addrs[2], "--phases", "estimate", "--request-log", s.logPath)
	return err
}

func (s *stack) stop() {
	stopProgram(s.sidecar)
	stopProgram(s.llama)
	os.RemoveAll(s.dir)
}

// startProgram returns once the program answers at a URL.
func startProgram(ctx context.Context, readyURL, name string, args ...string) (*exec.Cmd, error) {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = &output
	// The caller's own settings must not send this traffic's telemetry anywhere.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "TOKENPACE_") || strings.HasPrefix(variable, "OTEL_")
	})
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Second}
	for deadline := time.Now().Add(30 * time.Second); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if response, err := client.Get(readyURL); err == nil {
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return cmd, nil
			}
		}
	}
	stopProgram(cmd)
	return nil, fmt.Errorf("%s did not become ready:\n%s", name, &output)
}

// stopProgram gives a program time to flush its log.
func stopProgram(cmd *exec.Cmd) {
	if cmd == nil || cmd.ProcessState != nil {
		return
	}
	kill := time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() })
	defer kill.Stop()
	_ = cmd.Process.Signal(os.Interrupt)
	_ = cmd.Wait() // how it ended shows in what it wrote
}

func freeAddrs(n int) (addrs []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}
