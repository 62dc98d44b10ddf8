package wire

import (
	"bytes"
	"slices"
	"strings"
)

// DefaultMaxEvent is the default size of the largest event that is measured.
const DefaultMaxEvent = 1 << 20

// maxStrangeEvents is how many events a stream on an unknown path gets to show a known dialect.
const maxStrangeEvents = 8

// Head is what is known before a reply's body.
type Head struct {
	Route   Route
	Request Request
	// Header gives a reply header by name.
	Header func(name string) string
}

// Decoder reads one reply body, however its bytes are split.
type Decoder struct {
	Reply

	head     Head
	sink     Sink
	maxEvent int
	inflater *inflater
	framer   framer
	inLines  bool // the framer finds the end of an event without reading it
	dialect  *dialect
	strange  int // events that fitted no dialect

	anthropicInput anthropicInput
	sglangLast     Delta
	closedTokens   int64 // of llama.cpp's finished choices
	answered       bool
}

// A framer cuts a body into events and hands them to its decoder.
type framer interface {
	write(p []byte)
	// end is called when the body has ended cleanly.
	end()
}

// NewDecoder returns a decoder that tells sink of each event. Call Close when the body ends.
func NewDecoder(head Head, maxEvent int, sink Sink) *Decoder {
	d := &Decoder{head: head, sink: sink, maxEvent: maxEvent}
	d.Usage = Usage{Unknown, Unknown, Unknown, Unknown}
	d.readHeaders(head.Header)
	switch strings.ToLower(strings.TrimSpace(head.Header("Content-Encoding"))) {
	case "", "identity":
	case "gzip", "x-gzip":
		d.inflater = newInflater(d.frame)
	default:
		d.giveUp(UnsupportedEncoding)
	}
	return d
}

// Write reads the next piece of the body.
func (d *Decoder) Write(p []byte) {
	switch {
	case d.Unreadable:
	case d.inflater == nil:
		d.frame(p)
	default:
		if failure := d.inflater.write(p); failure != "" {
			d.giveUp(failure)
		}
	}
}

// Close ends the body, which either ended cleanly or was cut.
func (d *Decoder) Close(clean bool) {
	if d.inflater != nil {
		d.inflater.close()
	}
	if clean && d.framer != nil && !d.Unreadable {
		d.framer.end()
	}
	if d.dialect == nil && d.strange > 0 && !d.Failed {
		d.giveUp(UnknownDialect)
	}
}

func (d *Decoder) frame(p []byte) {
	if d.framer == nil {
		// Servers send blank lines while a request is queued.
		for len(p) > 0 && (isSpace(p[0]) || isBOMByte(p[0])) {
			p = p[1:]
		}
		if len(p) == 0 {
			return
		}
		d.framer = d.chooseFramer(p[0])
	}
	switch {
	case d.Unreadable:
	case !d.inLines && d.pastRatio(p):
		d.giveUp(GzipRatio)
	default:
		d.framer.write(p)
	}
}

func (d *Decoder) pastRatio(p []byte) bool { return d.inflater != nil && !d.inflater.mayParse(len(p)) }

// chooseFramer trusts the first byte over the content type, which servers often get wrong.
func (d *Decoder) chooseFramer(first byte) framer {
	contentType := strings.ToLower(d.head.Header("Content-Type"))
	saysLines := strings.Contains(contentType, "ndjson") || strings.Contains(contentType, "jsonl")
	route, asked := d.head.Route, d.head.Request.Stream
	d.Streamed = true
	switch {
	case first == '[' && route.streams == always:
		return &arrayFramer{decoder: d}
	case first == '{' && (saysLines || asked && route.streams == byDefault):
		d.inLines = true
		return newLineFramer(d)
	case first != '{' && first != '[' && (asked || strings.Contains(contentType, "event-stream")):
		d.inLines = true
		return newSSEFramer(d)
	}
	d.Streamed = false
	d.Unreadable = !route.Known()
	return newDocumentFramer(d)
}

// tryEvent reads data if it is one whole event, and says whether it was.
func (d *Decoder) tryEvent(data []byte) bool {
	data = bytes.TrimSpace(data)
	if string(data) == "[DONE]" {
		d.Terminated = true
		return true
	}
	if d.inLines && d.pastRatio(data) {
		d.skip(GzipRatio, data)
		return true
	}
	end, depth := valueEnd(data, 0)
	switch {
	case depth > MaxDepth:
		d.skip(EventTooDeep, data)
	case end != len(data) || !value(data).isObject():
		return false
	default:
		d.dispatch(data)
	}
	return true
}

// event reads data, which is all that there is of an event.
func (d *Decoder) event(data []byte) {
	if len(bytes.TrimSpace(data)) > 0 && !d.tryEvent(data) {
		d.note(Malformed)
	}
}

func (d *Decoder) dispatch(event value) {
	if d.dialect == nil {
		if d.dialect = recognise(event); d.dialect == nil {
			d.noteError(event.get("error"))
			d.strange++
			d.Unreadable = d.strange >= maxStrangeEvents && !d.head.Route.Known()
			return
		}
		d.Operation = d.dialect.operation(event)
	}
	d.dialect.read(d, event)
}

// skip passes over an event that is past a limit, given its start.
func (d *Decoder) skip(reason Failure, start []byte) {
	d.note(reason)
	d.sink.Skipped()
	if d.dialect != nil && d.dialect.readStart != nil {
		d.dialect.readStart(d, start[max(bytes.IndexByte(start, '{'), 0):])
	}
}

func (d *Decoder) emit(delta Delta) {
	if d.Streamed && delta.Choice < MaxChoices {
		d.answered = d.answered || delta.Kind == Answer
		d.sink.Delta(delta)
	}
}

func (d *Decoder) note(failure Failure) {
	if !slices.Contains(d.Failures, failure) {
		d.Failures = append(d.Failures, failure)
	}
}

func (d *Decoder) giveUp(failure Failure) {
	d.note(failure)
	d.Unreadable = true
}

// noteError reads the value of an "error" key, which is null or empty in some healthy events.
func (d *Decoder) noteError(v value) { d.Failed = d.Failed || v.isObject() || v.size() > 0 }

func (d *Decoder) noteID(v value) {
	if d.ID == "" {
		d.ID = v.text()
	}
}

// noteHiddenReasoning notes reasoning that is not streamed whole. Once the
// answer has begun, its time cannot be told from the answer's.
func (d *Decoder) noteHiddenReasoning() {
	d.HiddenReasoning = true
	d.Opaque = d.Opaque || d.answered
}

// finish reads a finish reason in any dialect's spelling.
func (d *Decoder) finish(reason value) Finish {
	switch string(reason.raw()) {
	case "":
		return Unfinished
	case "stop", "STOP", "end_turn", "eos", "eos_token", "word", "stop_sequence", "tool_calls", "tool_use", "function_call":
		return Natural
	case "error":
		d.Failed = true
		return Aborted
	case "abort":
		return Aborted
	}
	return Limited
}
