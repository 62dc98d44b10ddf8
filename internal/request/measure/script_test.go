package measure

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/wire"
)

const (
	chatPath = "/v1/chat/completions"
	done     = "data: [DONE]\n\n"
)

// read is bytes that arrive ms after t0.
type read struct {
	ms   float64
	data string
	// blocked is how long the write to the client takes, in ms.
	blocked float64
	late    bool
}

type script struct {
	path    string
	request string
	header  http.Header
	reads   []read
	ending  Ending
	habits  *Habits
	budget  wire.Budget
}

type heard struct {
	outputs   []request.Output
	latencies []float64 // ms
	progress  []request.Progress
	names     []string
}

func (h *heard) Output(o request.Output) { h.outputs = append(h.outputs, o) }

func (h *heard) Progress(p request.Progress) { h.progress = append(h.progress, p) }

func (h *heard) Named(model string) { h.names = append(h.names, model) }

func (h *heard) Latency(each time.Duration, tokens int64) {
	for range min(tokens, 1000) {
		h.latencies = append(h.latencies, float64(each)/1e6)
	}
}

func clock(ms float64) time.Time { return time.Unix(1e9, 0).Add(time.Duration(ms * 1e6)) }

func (s script) meter(listener Listener) *Meter {
	if s.path == "" {
		s.path = chatPath
	}
	if s.request == "" {
		s.request = `{"model":"m","stream":true}`
	}
	route := wire.MatchRoute(s.path)
	scanner := wire.ScanRequest(route, http.Header{}.Get, wire.Unlimited{})
	scanner.Write([]byte(s.request))
	return New(clock(0), wire.Head{Route: route, Request: scanner.Request(), Header: s.header.Get}, Options{
		Objective:      request.Objective{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond},
		StallThreshold: time.Second, KeepGaps: true, MaxEvent: wire.DefaultMaxEvent, Habits: s.habits, Budget: s.budget,
	}, listener)
}

func (s script) play() (*request.Record, *heard, *wire.Reply) {
	h := &heard{}
	m := s.meter(h)
	rec := &request.Record{Start: request.Time{Time: clock(0)}}
	for _, r := range s.reads {
		m.Read([]byte(r.data), Timing{Arrived: clock(r.ms), Written: clock(r.ms + r.blocked), Late: r.late})
		rec.Duration = r.ms / 1000
	}
	m.Finish(s.ending, rec)
	return rec, h, m.Reply()
}

// pass plays a read whose write takes no time.
func pass(m *Meter, data []byte, at time.Time) {
	m.Read(data, Timing{Arrived: at, Written: at})
}

func at(ms float64, data string) []read { return []read{{ms: ms, data: data}} }

// every gives n reads, gap apart.
func every(first, gap float64, n int, data func(i int) string) (reads []read) {
	for i := range n {
		reads = append(reads, read{ms: first + gap*float64(i), data: data(i)})
	}
	return reads
}

func same(data string) func(int) string { return func(int) string { return data } }

func sse(format string, args ...any) string { return "data: " + fmt.Sprintf(format, args...) + "\n\n" }

func delta(fields string) string {
	return sse(`{"choices":[{"index":0,"delta":{%s},"finish_reason":null}]}`, fields)
}

func word() string { return delta(`"content":"a\n"`) }

func finish(reason string) string {
	return sse(`{"choices":[{"index":0,"delta":{},"finish_reason":%q}]}`, reason)
}

func usage(output, reasoning int) string {
	return sse(`{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":%d,"completion_tokens_details":{"reasoning_tokens":%d}}}`, output, reasoning)
}

func counted(choice int, text string, tokens int) string {
	return sse(`{"choices":[{"index":%d,"delta":{"content":%q}}],"usage":{"prompt_tokens":7,"completion_tokens":%d}}`, choice, text, tokens)
}

// fields are a record's JSON fields; nil says that one must be absent.
type fields map[string]any

func expect(t *testing.T, rec *request.Record, want fields) {
	t.Helper()
	line, err := json.Marshal(rec)
	if err != nil {
		t.Fatal(err)
	}
	var got fields
	if err := json.Unmarshal(line, &got); err != nil {
		t.Fatal(err)
	}
	for name, value := range want {
		gotNumber, isNumber := got[name].(float64)
		if wantNumber, ok := value.(float64); ok && isNumber && math.Abs(gotNumber-wantNumber) < 1e-6 {
			continue
		}
		if fmt.Sprint(got[name]) != fmt.Sprint(value) {
			t.Errorf("%s = %v, want %v", name, got[name], value)
		}
	}
}
