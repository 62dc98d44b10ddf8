package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// eventSize is the mean size of an output event, in bytes.
const eventSize = 220

const shortReply = `{"id":"chatcmpl-00000001","object":"chat.completion","created":1790000000,"model":"bench",` +
	`"choices":[{"index":0,"message":{"role":"assistant","content":"The stream keeps its pace."},"finish_reason":"stop"}],` +
	`"usage":{"prompt_tokens":25,"completion_tokens":6,"total_tokens":31}}`

// stream is what the engine and the client know of one request. They share a
// process, so send times need not travel in the events, which stay like a real engine's.
type stream struct {
	id     string
	tokens int // 0: until the engine is stopped
	gap    time.Duration
	offset time.Duration // of its events within each gap
	// model and header, if set, are the request's model and its further header lines.
	model, header string

	count     atomic.Int64
	firstSent atomic.Int64      // Unix nanoseconds
	sent      [256]atomic.Int64 // likewise, for the latest events
}

func (s *stream) sendTime(event int64) *atomic.Int64 { return &s.sent[event%int64(len(s.sent))] }

// tpot is the pace at which the engine really sent, in seconds.
func (s *stream) tpot() float64 {
	gaps := s.count.Load() - 1
	return time.Duration(s.sendTime(gaps).Load()-s.firstSent.Load()).Seconds() / float64(gaps)
}

// engine is a mock inference server.
type engine struct {
	epoch   time.Time
	streams sync.Map // id to *stream
	nextID  atomic.Int64
	stopped atomic.Bool
	// resumed, while set, holds back the endless streams until it is closed.
	resumed atomic.Pointer[chan struct{}]
}

func (e *engine) pause() { e.resumed.CompareAndSwap(nil, new(make(chan struct{}))) }

func (e *engine) resume() {
	if resumed := e.resumed.Swap(nil); resumed != nil {
		close(*resumed)
	}
}

func (e *engine) stop() {
	e.stopped.Store(true)
	e.resume()
}

func (e *engine) plan(tokens int, gap, offset time.Duration) *stream {
	s := &stream{id: fmt.Sprintf("chatcmpl-%08d", e.nextID.Add(1)), tokens: tokens, gap: gap, offset: offset}
	e.streams.Store(s.id, s)
	return s
}

func chunk(id, fingerprint, fields string) string {
	return fmt.Sprintf(`data: {"id":%q,"object":"chat.completion.chunk","created":1790000000,"model":"bench","system_fingerprint":%q,%s}`+
		"\n\n", id, fingerprint, fields)
}

// outputEvents gives a few events whose words differ in length.
func outputEvents(id string) (events [][]byte) {
	event := func(word, fingerprint string) string {
		return chunk(id, fingerprint, `"choices":[{"index":0,"delta":{"content":"`+word+`"},"finish_reason":null}]`)
	}
	fingerprint := strings.Repeat("f", eventSize-len(event(" mean", "")))
	for _, word := range []string{" the", " stream", ",", " measure", " pace"} {
		events = append(events, []byte(event(word, fingerprint)))
	}
	return events
}

func (e *engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if !gjson.GetBytes(body, "stream").Bool() {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, shortReply) // to a health check too
		return
	}
	planned, ok := e.streams.Load(gjson.GetBytes(body, "user").Str)
	if !ok {
		http.Error(w, "no such stream is planned", http.StatusBadRequest)
		return
	}
	s := planned.(*stream)
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Request-Id", s.id)
	events, flusher := outputEvents(s.id), w.(http.Flusher)

	var sent int64
	for !e.stopped.Load() {
		now := time.Now().UnixNano()
		s.firstSent.CompareAndSwap(0, now)
		s.sendTime(sent).Store(now)
		if _, err := w.Write(events[sent%int64(len(events))]); err != nil {
			return
		}
		flusher.Flush()
		sent = s.count.Add(1)
		if sent == int64(s.tokens) {
			break
		}
		if resumed := e.resumed.Load(); resumed != nil {
			<-*resumed
		}
		// Steps that the engine is late for are skipped, not sent in a burst.
		time.Sleep(s.gap - (time.Since(e.epoch)+s.gap-s.offset)%s.gap)
	}
	_, _ = io.WriteString(w, chunk(s.id, "", `"choices":[{"index":0,"delta":{},"finish_reason":"length"}]`)+
		chunk(s.id, "", fmt.Sprintf(`"choices":[],"usage":{"prompt_tokens":250,"completion_tokens":%d}`, sent))+"data: [DONE]\n\n")
}
