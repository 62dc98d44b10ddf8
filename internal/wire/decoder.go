package wire

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/tokenpace/tokenpace/internal/request"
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
	budget   Budget
	inflater *inflater
	framer   framer
	sse      sseFramer // the usual framer, kept here to share the allocation
	envelope envelope
	// read is that of the dialect, once it is known.
	read    func(*Decoder, value)
	strange int // events that fitted no dialect

	// large is reading an event that is past a limit; skimmed is set while what it kept is read.
	large   *skimmer
	skimmed bool
	inLines bool // the framer finds the end of an event without reading it

	emitted, answered bool
	// totalIsLoose says that total_tokens holds audio input, or tokens that were cut at a stop string.
	totalIsLoose   bool
	lastFinished   int // the choice
	perChoice      []choiceState
	anthropicInput anthropicInput
}

// A framer cuts a body into events and hands them to its decoder.
type framer interface {
	write(p []byte)
	// end is called when the body has ended cleanly.
	end()
}

// Open starts a decoder that tells sink of each event. It must not be copied afterwards. Call Close when the body ends.
func (d *Decoder) Open(head Head, maxEvent int, budget Budget, sink Sink) {
	*d = Decoder{head: head, sink: sink, maxEvent: maxEvent, budget: budget}
	d.Usage = noUsage()
	d.readHeaders(head.Header)
	switch strings.ToLower(strings.TrimSpace(head.Header("Content-Encoding"))) {
	case "", "identity":
	case "gzip", "x-gzip":
		if budget.Take(inflateMemory) {
			d.inflater = newInflater(d.frame)
		} else {
			d.giveUp(EventTooLarge)
		}
	default:
		d.giveUp(UnsupportedEncoding)
	}
}

// Request is the request that the reply answers.
func (d *Decoder) Request() *Request { return &d.head.Request }

func (d *Decoder) newBuffer() buffer { return buffer{limit: d.maxEvent, budget: d.budget} }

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
	if d.read == nil && d.strange > 0 && !d.Failed {
		d.giveUp(UnknownDialect)
	}
	if d.head.Route.bedrock {
		d.readBedrockHeaders(d.head.Header)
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
	saysLines := strings.Contains(contentType, "ndjson") || strings.Contains(contentType, "jsonl") ||
		strings.Contains(contentType, "stream+json")
	route, asked := d.head.Route, d.head.Request.Stream
	d.Streamed = true
	switch {
	case first == 0 && (route.bedrock || strings.Contains(contentType, "amazon.eventstream")):
		return newEventStreamFramer(d)
	case route.anyReply && strings.HasPrefix(contentType, "audio/"):
	case first == '[' && route.streams == always:
		return &arrayFramer{decoder: d, element: d.newBuffer()}
	case first == '{' && (saysLines || asked && route.streams == byDefault):
		d.inLines = true
		return newLineFramer(d)
	case first != '{' && first != '[' && (asked || strings.Contains(contentType, "event-stream")):
		d.inLines = true
		return d.sse.open(d)
	}
	d.Streamed = false
	// Subtitles and plain transcripts can start like JSON.
	d.Unreadable = !route.Known() || route.anyReply && d.head.Request.Operation == request.Transcription && first != '{'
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
		d.skip(GzipRatio)
		return true
	}
	if !value(data).isObject() {
		return false
	}
	from := d.envelope.skip(data)
	end, depth := containerEnd(data, from)
	switch {
	case depth > MaxDepth:
		d.startSkimming(EventTooDeep)
		d.skim(data)
	case end != len(data):
		return false
	case from > 1:
		d.readOpenAIFrom(data, from)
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
	if d.read == nil && !d.recognise(event) {
		d.noteErrorEvent(event)
		if !d.Streamed {
			d.noteModel(event.get("model"))
			d.readOpenAIUsage(event.get("usage"))
		}
		d.strange++
		d.Unreadable = d.strange >= maxStrangeEvents && !d.head.Route.Known()
		return
	}
	d.read(d, event)
}

// skip passes over an event that is past a limit.
func (d *Decoder) skip(reason Failure) {
	d.note(reason)
	d.sink.Skipped()
}

// startSkimming passes over the output of an event that is past a limit. Its counts and its finish are still read, by skim.
func (d *Decoder) startSkimming(reason Failure) {
	d.skip(reason)
	d.large = &skimmer{wanted: wantedOfReply, budget: d.budget}
}

func (d *Decoder) skim(piece []byte) {
	large := d.large
	if large == nil {
		return
	}
	if d.inLines && d.pastRatio(piece) {
		large.invalid = true
	}
	large.write(piece)
	if large.complete {
		d.large, d.skimmed = nil, true
		d.dispatch(large.out)
		d.skimmed = false
		large.release()
	}
}

func (d *Decoder) emit(delta Delta) {
	if d.skimmed {
		delta = Delta{Choice: delta.Choice, Finish: delta.Finish}
	}
	if delta.Finish != Unfinished {
		d.lastFinished = delta.Choice
		d.Aborted = d.Aborted || delta.Finish == Aborted
	}
	says := delta.Kind != NoText || delta.Finish != Unfinished || delta.Tokens > 0 || delta.Opens || delta.Blank
	if says && d.Streamed && delta.Choice < MaxChoices {
		d.emitted = d.emitted || delta.Kind != NoText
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

func (d *Decoder) noteID(v value) {
	if d.Response.ID == "" {
		d.Response.ID = v.name()
		d.ID = cmp.Or(d.ID, d.Response.ID)
	}
}

func (d *Decoder) noteModel(v value) {
	if d.Response.Model == "" {
		d.Response.Model = v.name()
	}
}

// noteHiddenReasoning notes reasoning that is not streamed whole. Once the
// answer has begun, its time cannot be told from the answer's.
func (d *Decoder) noteHiddenReasoning() {
	d.HiddenReasoning = true
	d.Opaque = d.Opaque || d.answered
}

// maxReasonBytes is longer than any finish reason.
const maxReasonBytes = 64

// finish reads a finish reason in any dialect's spelling.
func (d *Decoder) finish(reason value) Finish {
	name := reason.raw()
	if len(name) == 0 || string(name) == "FINISH_REASON_UNSPECIFIED" {
		return Unfinished
	}
	if reasons := &d.Response.FinishReasons; len(*reasons) < max(d.head.Request.Choices, 1) && len(name) <= maxReasonBytes {
		*reasons = append(*reasons, string(name))
	}
	switch string(name) {
	case "stop", "STOP", "end_turn", "eos", "eos_token", "word", "stop_sequence", "STOP_SEQUENCE", "completed", "COMPLETE", "FINISH",
		"tool_calls", "tool_use", "function_call", "TOOL_CALL":
		return Natural
	case "error", "failed", "ERROR", "TIMEOUT":
		d.Failed = true
		return Aborted
	case "abort", "aborted", "cancelled":
		return Aborted
	}
	return Limited
}
