package wire

import (
	"cmp"
	"strings"
)

// RequestID finds the server's id for a request in its reply's header.
func RequestID(header func(name string) string) string {
	return cmp.Or(header("X-Request-Id"), header("Request-Id"), header("Apim-Request-Id"))
}

// readHeaders reads the request's id and the timings that servers put in headers.
func (d *Decoder) readHeaders(header func(string) string) {
	d.ID = RequestID(header)
	// TGI's x-inference-time holds prefill and decode together, so only its queue is of use.
	d.Timing.Queue = value(header("X-Queue-Time")).duration(milliseconds)
	d.Timing.FirstToken = value(header("Fireworks-Server-Time-To-First-Token")).duration(seconds)
	d.readServerTiming(header("Server-Timing"))
}

// readServerTiming reads TensorRT-LLM's Server-Timing list. Its server_ttft includes the queue.
func (d *Decoder) readServerTiming(list string) {
	for metric := range strings.SplitSeq(list, ",") {
		name, parameters, _ := strings.Cut(metric, ";")
		_, duration, _ := strings.Cut(parameters, "dur=")
		duration, _, _ = strings.Cut(duration, ";")
		switch strings.TrimSpace(name) {
		case "server_queue":
			d.Timing.Queue = value(strings.TrimSpace(duration)).duration(milliseconds)
		case "server_ttft":
			d.Timing.FirstToken = value(strings.TrimSpace(duration)).duration(milliseconds)
		}
	}
}

// readVLLMMetrics reads vLLM's per-request metrics. Its time to first token leaves out the queue.
func (d *Decoder) readVLLMMetrics(metrics value) {
	d.noteSplit(metrics.get("queue_time_ms"), metrics.get("time_to_first_token_ms"), milliseconds)
}

// readHostedTimes reads Groq's usage and Cerebras's time_info.
func (d *Decoder) readHostedTimes(times value) {
	d.noteSplit(times.get("queue_time"), times.get("prompt_time"), seconds)
}

func (d *Decoder) readFireworksMetrics(metrics value) {
	if firstToken := metrics.get("server-time-to-first-token").duration(seconds); firstToken != nil {
		d.Timing.FirstToken = firstToken
	}
}

func (d *Decoder) noteSplit(queue, prefill value, unit float64) {
	noteDuration(&d.Timing.Queue, queue, unit)
	noteDuration(&d.Timing.Prefill, prefill, unit)
}

// noteDuration allocates only once for a time that a server repeats in each event.
func noteDuration(field **float64, v value, unit float64) {
	if f, ok := v.number(); ok {
		setDuration(field, f/unit)
	}
}

func setDuration(field **float64, inSeconds float64) {
	if *field == nil {
		*field = new(float64)
	}
	**field = inSeconds
}
