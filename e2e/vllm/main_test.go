// Package vllm_test holds tokenpace to real vLLM, whose step times are made up. setup.sh installs it.
package vllm_test

import (
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

var servers harness.VLLMs

func TestMain(m *testing.M) {
	defer servers.Stop()
	m.Run()
}
