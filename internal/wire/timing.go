package wire

import (
	"cmp"
	"strings"

	"github.com/tokenpace/tokenpace/internal/request"
)

// RequestID finds the server's id for a request in its reply's header.
func RequestID(header func(name string) string) string {
	return cmp.Or(header("X-Request-Id"), header("Request-Id"), header("Apim-Request-Id"), header("X-Amzn-Requestid"))
}

// readHeaders reads the request's id and the timings that servers put in headers.
func (d *Decoder) readHeaders(header func(string) string) {
	d.ID = RequestID(header)
	// TGI's x-inference-time holds prefill and decode together, so only its queue is of use.
	d.Timing.Queue = value(header("X-Queue-Time")).duration(milliseconds)
	d.Timing.FirstToken = value(header("Fireworks-Server-Time-To-First-Token")).duration(seconds)
	if d.Timing.FirstToken != nil {
		d.noteDecodeBetween(value(header("Fireworks-Server-Time-To-First-Token")),
			value(header("Fireworks-Server-Processing-Time")), seconds)
	}
	d.readServerTiming(header("Server-Timing"))
}

// readServerTiming reads TensorRT-LLM's Server-Timing list. Its server_ttft includes the queue.
func (d *Decoder) readServerTiming(list string) {
	if list == "" {
		return
	}
	var firstToken, end value
	for metric := range strings.SplitSeq(list, ",") {
		name, parameters, _ := strings.Cut(metric, ";")
		_, duration, _ := strings.Cut(parameters, "dur=")
		duration, _, _ = strings.Cut(duration, ";")
		switch v := value(strings.TrimSpace(duration)); strings.TrimSpace(name) {
		case "server_queue":
			d.Timing.Queue = v.duration(milliseconds)
		case "server_ttft":
			firstToken, d.Timing.FirstToken = v, v.duration(milliseconds)
		case "server_e2e":
			end = v
		}
	}
	d.noteDecodeBetween(firstToken, end, milliseconds)
}

// readVLLMMetrics reads vLLM's per-request metrics. Its time to first token leaves out the queue.
func (d *Decoder) readVLLMMetrics(metrics value) {
	d.noteSplit(metrics.get("queue_time_ms"), metrics.get("time_to_first_token_ms"), milliseconds)
	d.noteDecode(metrics.get("generation_time_ms"), milliseconds)
}

// readHostedTimes reads Groq's usage and Cerebras's time_info.
func (d *Decoder) readHostedTimes(times value) {
	d.noteSplit(times.get("queue_time"), times.get("prompt_time"), seconds)
	d.noteDecode(times.get("completion_time"), seconds)
}

func (d *Decoder) readFireworksMetrics(metrics value) {
	firstToken := metrics.get("server-time-to-first-token")
	noteDuration(&d.Timing.FirstToken, firstToken, seconds)
	d.noteDecodeBetween(firstToken, metrics.get("server-processing-time"), seconds)
}

func (d *Decoder) noteDecode(v value, unit float64) {
	if f, ok := v.number(); ok {
		d.setDecode(f / unit)
	}
}

func (d *Decoder) noteDecodeBetween(firstToken, end value, unit float64) {
	if f, ok := between(firstToken, end); ok {
		d.setDecode(f / unit)
	}
}

func (d *Decoder) setDecode(inSeconds float64) {
	const longest = 30 * 24 * 3600 // keeps a Duration from overflowing
	d.Decode = request.Span(min(max(inSeconds, 0), longest))
}

// between gives the time from one reading of a server's clock to another. A reading of 0 was not taken.
func between(from, to value) (float64, bool) {
	start, _ := from.number()
	end, _ := to.number()
	return end - start, start > 0 && end > 0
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
