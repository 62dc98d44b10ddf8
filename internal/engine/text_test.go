package engine

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func parse(t *testing.T, page string) []Reading {
	t.Helper()
	readings, err := ParsePage(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	return readings
}

func TestEachEnginesGauges(t *testing.T) {
	type figures = map[Figure]float64
	for name, c := range map[string]struct {
		page   string
		engine *Engine
		model  string
		want   figures
	}{
		"vLLM with two engines": {`# HELP vllm:num_requests_running Running.
# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="a b"} 1.0
vllm:num_requests_running{engine="1",model_name="a b"} 2.0
vllm:num_requests_waiting{engine="0",model_name="a b"} 2.0
vllm:num_requests_waiting_by_reason{reason="capacity",model_name="a b"} 2.0
vllm:kv_cache_usage_perc{engine="0",model_name="a b"} 0.5
vllm:kv_cache_usage_perc{engine="1",model_name="a b"} 0.25
vllm:cache_config_info{block_size="16",engine="0",num_gpu_blocks="100"} 1.0
vllm:num_preemptions_total{model_name="a b"} 2
vllm:time_to_first_token_seconds_bucket{le="+Inf"} 9`, VLLM, "a b", figures{Running: 3, Waiting: 2, CacheShare: .5, CacheSize: 1600, Preemptions: 2}},
		"vLLM with an old name beside the new": {`vllm:num_requests_running 3
vllm:time_per_output_token_seconds_sum 4
vllm:inter_token_latency_seconds_sum 5
vllm:cache_config_info{block_size="16",num_gpu_blocks="None"} 1
vllm:request_success_total{finished_reason="stop"} 7
vllm:request_success_total{finished_reason="error"} 1
vllm:e2e_request_latency_seconds_count 8`, VLLM, UnknownModel, figures{Running: 3, DecodeSeconds: 5, Ended: 7, Errors: 1}},
		"vLLM with its reasons for waiting, and an admission limit": {`vllm:num_requests_running{model_name="m"} 3
vllm:num_requests_waiting{model_name="m"} 9
vllm:num_requests_waiting_by_reason{model_name="m",reason="capacity"} 2
vllm:num_requests_waiting_by_reason{model_name="m",reason="deferred"} 7
vllm:admission_rejections_total{model_name="m",reason="max_num_queued_reqs"} 4`, VLLM, "m", figures{Running: 3, Waiting: 2, Deferred: 7, Throttled: 4}},
		"vLLM with a hybrid cache on two engines": {`vllm:num_requests_running 3
vllm:cache_config_info{engine="0",block_size="4",num_gpu_blocks="100",kv_cache_size_tokens="9000"} 1
vllm:cache_config_info{engine="1",block_size="4",num_gpu_blocks="100",kv_cache_size_tokens="9000"} 1`, VLLM, UnknownModel, figures{Running: 3, CacheSize: 18000}},
		"vLLM whose engines each give the blocks of all": {`vllm:num_requests_running 3
vllm:cache_config_info{engine="0",block_size="4",num_gpu_blocks="100",kv_cache_size_tokens="None"} 1
vllm:cache_config_info{engine="1",block_size="4",num_gpu_blocks="100",kv_cache_size_tokens="None"} 1`, VLLM, UnknownModel, figures{Running: 3, CacheSize: 400}},
		"vLLM under Ray Serve":               {`ray_vllm_num_requests_running{ReplicaId="a"} 3`, VLLM, UnknownModel, figures{Running: 3}},
		"vLLM under KServe, with both names": {"kserve_vllm:num_requests_running 3\nvllm:num_requests_running 3", VLLM, UnknownModel, figures{Running: 3}},
		"SGLang's decode worker": {`sglang:num_running_reqs{tp_rank="0"} 3
sglang:num_queue_reqs{tp_rank="0"} 1
sglang:num_decode_prealloc_queue_reqs{tp_rank="0"} 5
sglang:num_decode_prealloc_queue_reqs{tp_rank="1"} 5
sglang:num_decode_transfer_queue_reqs{tp_rank="0"} 2`, SGLang, UnknownModel, figures{Running: 3, Waiting: 6, Deferred: 2}},
		"SGLang's gateway": {`sglang_num_running_reqs{tp_rank="0",worker_addr="a"} 3
sglang_num_running_reqs{tp_rank="0",worker_addr="b"} 3`, SGLang, UnknownModel, figures{Running: 6}},
		"TensorRT-LLM short of memory": {"trtllm_num_requests_running 30\ntrtllm_num_scheduled_requests 8", TensorRTLLM, UnknownModel, figures{Running: 8, Scheduled: 8, Waiting: 22}},
		"NIM with failures":            {"num_requests_running 3\nrequest_failure_total 2", NIM, UnknownModel, figures{Running: 3, Errors: 2}},
		"vLLM with underscores":        {"vllm_num_requests_running 3", VLLM, UnknownModel, figures{Running: 3}},
		"SGLang with two ranks": {`sglang:num_running_reqs{tp_rank="0"} 3
sglang:num_running_reqs{tp_rank="1"} 3
sglang:num_queue_reqs 2
sglang:token_usage 0.5
sglang:num_retracted_requests_total 2`, SGLang, UnknownModel, figures{Running: 3, Waiting: 2, CacheShare: .5, Preemptions: 2}},
		"SGLang with data and tensor parallelism": {`sglang:num_running_reqs{dp_rank="0",tp_rank="0",pp_rank="0"} 1
sglang:num_running_reqs{dp_rank="0",tp_rank="1",pp_rank="0"} 1
sglang:num_running_reqs{dp_rank="1",tp_rank="0",pp_rank="0"} 2
sglang:num_running_reqs{dp_rank="1",tp_rank="1",pp_rank="0"} 2`, SGLang, UnknownModel, figures{Running: 3}},
		"SGLang with data-parallel attention, whose groups have no rank 0": {`sglang:num_running_reqs{dp_rank="0",tp_rank="0"} 1
sglang:num_running_reqs{dp_rank="1",tp_rank="2"} 2
sglang:num_running_reqs{dp_rank="1",tp_rank="3"} 2`, SGLang, UnknownModel, figures{Running: 3}},
		"SGLang with priorities": {`sglang:num_running_reqs{priority="1",tp_rank="0"} 1
sglang:num_running_reqs{priority="",tp_rank="0"} 3
sglang:num_running_reqs{priority="5",tp_rank="0"} 2
sglang:num_queue_reqs{priority=""} 2
sglang:num_queue_reqs{priority="1"} 2
sglang:inter_token_latency_seconds_count{priority=""} 10
sglang:inter_token_latency_seconds_count{priority="1"} 20`, SGLang, UnknownModel, figures{Running: 3, Waiting: 2, Gaps: 30}},
		"SGLang with priorities and no total": {`sglang:num_running_reqs{priority="1",tp_rank="0"} 1
sglang:num_running_reqs{priority="5",tp_rank="0"} 2`, SGLang, UnknownModel, figures{Running: 3}},
		"TensorRT-LLM": {"trtllm_num_requests_running 3\ntrtllm_num_requests_waiting 2\ntrtllm_kv_cache_utilization 0.5\ntrtllm_num_paused_requests 2\n" +
			"trtllm_request_error_total{http_code=\"400\"} 9\ntrtllm_request_error_total{http_code=\"500\"} 1\n",
			TensorRTLLM, UnknownModel, figures{Running: 3, Waiting: 2, CacheShare: .5, Paused: 2, Errors: 1}},
		"TGI": {"tgi_batch_current_size 3\r\ntgi_queue_size 2\r\ntgi_request_failure{err=\"validation\"} 9\r\ntgi_request_failure{err=\"overloaded\"} 1\r\n",
			TGI, UnknownModel, figures{Running: 3, Waiting: 2, Throttled: 1}},
		"llama.cpp": {"llamacpp:requests_processing 3\nllamacpp:requests_deferred NaN\nllamacpp:prompt_tokens_total +Inf\n", LlamaCpp, UnknownModel, figures{Running: 3}},
		"NIM":       {`num_requests_running{model_name="m"} 3` + "\n" + `gpu_cache_usage_perc{model_name="m"} 0.5`, NIM, "m", figures{Running: 3, CacheShare: .5}},
		"Dynamo": {`dynamo_frontend_inflight_requests{model="m"} 5
dynamo_frontend_active_requests{model="m"} 5
dynamo_frontend_queued_requests{model="m"} 2`, Dynamo, "m", figures{Running: 3, Waiting: 2}},
		"an engine beside a wrapper's names": {"num_requests_running 9\nvllm:num_requests_running 3", VLLM, UnknownModel, figures{Running: 3}},
	} {
		readings := parse(t, c.page)
		if len(readings) != 1 || readings[0].Engine != c.engine || readings[0].Model != c.model {
			t.Errorf("%s: got %+v", name, readings)
			continue
		}
		for figure := range figureCount {
			want, has := c.want[figure]
			if r := &readings[0]; r.Has(figure) != has || r.Value(figure) != want {
				t.Errorf("%s: figure %d is %v (%v), want %v (%v)", name, figure, r.Value(figure), r.Has(figure), want, has)
			}
		}
	}
}

func TestModelsOnOnePageStayApart(t *testing.T) {
	running := map[string]float64{}
	for _, r := range parse(t, "vllm:num_requests_running{model_name=\"a\"} 1\nvllm:num_requests_running{model_name=\"b\\nc\"} 2\nvllm:num_requests_waiting 7") {
		running[r.Model] = r.Value(Running)
		if r.Has(Waiting) {
			t.Errorf("%s took a series that names no model", r.Model)
		}
	}
	if len(running) != 2 || running["a"] != 1 || running["b\uFFFDc"] != 2 {
		t.Errorf("running: %v", running)
	}
}

type endless string

func (e endless) Read(p []byte) (n int, _ error) {
	for n+len(e) <= len(p) {
		n += copy(p[n:], e)
	}
	return n + copy(p[n:], strings.Repeat("\n", len(p)-n)), nil
}

func TestPagesThatGiveNoReading(t *testing.T) {
	for name, c := range map[string]struct {
		page io.Reader
		want error
	}{
		"HTML":                  {strings.NewReader("<html>"), errNoEngine},
		"a broken line":         {strings.NewReader("vllm:num_requests_running{a=1} 1"), errNoEngine},
		"no end":                {endless("# " + strings.Repeat("x", 500) + "\n"), errHuge},
		"no end of wanted ones": {endless("vllm:num_requests_running 1\n"), errHuge},
		"one long line":         {strings.NewReader(strings.Repeat("x", 2*maxLine)), errHuge},
	} {
		if _, err := ParsePage(c.page); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
}

func TestARoutersPageIsNoEngines(t *testing.T) {
	if _, err := ParsePage(strings.NewReader(`vllm:num_requests_running{server="http://gpu:8000"} 3` + "\n")); !errors.Is(err, errNoEngine) {
		t.Error(err)
	}
	parse(t, `vllm:num_requests_running{server="gpu",model_name="m"} 3`)
}

func TestOfAnyNumberOfAdapterSetsTheLastIsRead(t *testing.T) {
	var page strings.Builder
	page.WriteString("vllm:num_requests_running 1\n")
	for i := range 20_000 {
		fmt.Fprintf(&page, "vllm:lora_requests_info{running_lora_adapters=\"z,a%d\"} %d\n", i, 1e9+int64((i+7)%20_000))
	}
	page.WriteString(`vllm:lora_requests_info{running_lora_adapters=""} 2e9`)
	if got := parse(t, page.String())[0].Adapters; got != "a19992,z" {
		t.Error(got)
	}
}
