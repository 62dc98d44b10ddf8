package engine

import "testing"

func TestVersionOfPod(t *testing.T) {
	for _, c := range []struct {
		pod, revision string
		want          Version
	}{
		{"vllm-llama-3-7d9f8c6b5-x2k4p", "", Version{Workload: "vllm-llama-3", Revision: "7d9f8c6b5"}},
		{"vllm-7d9f8c6b5-x2k4p", "abc", Version{Workload: "vllm", Revision: "abc"}},
		{"vllm-0", "vllm-5c4b7f9d8", Version{Workload: "vllm", Revision: "vllm-5c4b7f9d8"}},
		{"vllm-1-2", "5c4b", Version{Workload: "vllm", Revision: "5c4b"}},
		{"vllm-0", "", Version{}},
		{"gpu-inference-node1", "", Version{}},
		{"10.42.0.1:8000", "", Version{}},
	} {
		if got := VersionOfPod(c.pod, c.revision); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.pod, got, c.want)
		}
	}
}
