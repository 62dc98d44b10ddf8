package engine

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestEachEnginesNames(t *testing.T) {
	three, two, half := new(3.0), new(2.0), new(.5)
	for name, c := range map[string]struct {
		page string
		want Reading
	}{
		"vLLM with two engines": {`# HELP vllm:num_requests_running Running.
# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="a b"} 1.0
vllm:num_requests_running{engine="1",model_name="a b"} 2.0
vllm:num_requests_waiting{engine="0"} 2.0
vllm:num_requests_waiting_by_reason{reason="capacity"} 2.0
vllm:kv_cache_usage_perc{engine="0"} 0.5
vllm:kv_cache_usage_perc{engine="1"} 0.25
vllm:num_preemptions_total 2
vllm:time_to_first_token_seconds_bucket{le="+Inf"} 9`, Reading{Running: three, Waiting: two, KVCacheUsage: half, Preempted: two}},
		"SGLang with two ranks": {`sglang:num_running_reqs{tp_rank="0"} 3
sglang:num_running_reqs{tp_rank="1"} 3
sglang:num_queue_reqs 2
sglang:token_usage 0.5
sglang:num_retracted_requests_total 2`, Reading{Running: three, Waiting: two, KVCacheUsage: half, Preempted: two}},
		"TensorRT-LLM": {"trtllm_num_requests_running 3\ntrtllm_num_requests_waiting 2\ntrtllm_kv_cache_utilization 0.5\ntrtllm_num_paused_requests 2\n",
			Reading{Running: three, Waiting: two, KVCacheUsage: half, Paused: two}},
		"TGI":       {"tgi_batch_current_size 3\r\ntgi_queue_size 2\r\n", Reading{Running: three, Waiting: two}},
		"llama.cpp": {"llamacpp:requests_processing 3\nllamacpp:requests_deferred NaN\n", Reading{Running: three}},
	} {
		if got, err := Parse(strings.NewReader(c.page)); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestPreemptionsAreCountedAcrossAnEngineRestart(t *testing.T) {
	pages := make(chan string, 1)
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-pages) }))
	defer engine.Close()
	u, _ := url.Parse(engine.URL + "/metrics?key=secret")
	reader := NewReader(u, nil)
	const page = "vllm:num_requests_running 1\nvllm:num_preemptions_total "
	for _, c := range []struct {
		page string
		up   bool
		want float64
	}{{page + "40", true, 0}, {page + "43", true, 3}, {"<html>", false, 3}, {page + "2", true, 5}} {
		pages <- c.page
		_, err := reader.Read(context.Background())
		if reading, preemptions, up := reader.Latest(); up != c.up || (err == nil) != up || (reading.Running != nil) != up || *preemptions != c.want {
			t.Errorf("%q: up %v, %v preemptions, %v", c.page, up, *preemptions, err)
		}
	}
	engine.Close()
	if _, err := reader.Read(context.Background()); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("error: %v", err)
	}
}
