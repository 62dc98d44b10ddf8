package wire

import (
	"strings"

	"github.com/tokenpace/tokenpace/internal/request"
)

// Request is what a request says of itself.
type Request struct {
	// Model is empty if neither the body nor the path names one.
	Model string
	// Operation is empty on an unknown path.
	Operation string
	Stream    bool
	// Prompts and Choices are at least 1. Choices are those of all prompts together.
	Prompts, Choices int
	// OffersTools says that the reply may hold tool calls.
	OffersTools bool
	// HidesReasoning says that the model's reasoning is to be left out of the reply.
	HidesReasoning bool
	// Resembles says that a request on an unknown path looks like one for a stream of tokens.
	Resembles bool
}

// MayHold says whether the server may make tokens for this request without showing them.
func (r Request) MayHold() bool { return r.OffersTools || r.HidesReasoning }

// RequestScanner reads a request body of any size, in pieces, in bounded memory.
type RequestScanner struct {
	route Route
	skim  skimmer
	// At most one of these stands between the body and the skimmer.
	form       *formScanner
	compressed *compressedBody
}

// ScanRequest returns a scanner for a request to route, given its headers by name.
func ScanRequest(route Route, header func(name string) string, budget Budget) *RequestScanner {
	s := &RequestScanner{route: route, skim: skimmer{wanted: wantedOfRequest, budget: budget}}
	s.compressed = newCompressedBody(header("Content-Encoding"), budget)
	if s.compressed == nil {
		s.form = newFormScanner(header("Content-Type"))
	}
	return s
}

func wantedOfRequest(key []byte) detail {
	switch string(key) {
	case "model", "stream", "n", "generationConfig", "candidateCount", "sampling_params",
		"include_reasoning", "reasoning", "exclude", "reasoning_format", "tool_choice":
		return whole
	case "prompt", "text", "input_ids", "messages", "tools", "functions", "toolConfig",
		"input", "inputs", "contents", "query", "queries", "text_1":
		return outline
	}
	return nothing
}

// Write reads the next piece of the body.
func (s *RequestScanner) Write(p []byte) {
	switch {
	case s.form != nil:
		s.form.write(p)
	case s.compressed != nil:
		s.compressed.write(p)
	default:
		s.skim.write(p)
	}
}

// Request gives what has been read so far. Of a compressed body, nothing is read after the first call.
func (s *RequestScanner) Request() Request {
	if s.compressed != nil {
		s.compressed.decode(&s.skim)
	}
	// The brace ends a body that has been read only in part.
	fields := value(append(s.skim.out, '}'))
	req := Request{Model: s.route.Model, Operation: s.route.Operation, Stream: s.route.streams != onRequest, Prompts: 1, Choices: 1}
	if s.form != nil {
		s.form.fill(&req)
	}
	// Of keys that repeat, the last counts, as it does for the servers' parsers.
	for key, v := range fields.members() {
		switch string(key) {
		case "model":
			if v.size() > 0 && !s.route.pathNamesModel {
				req.Model = v.text()
			}
		case "stream":
			if v.isBool() && s.route.streams != always {
				req.Stream = v.isTrue()
			}
		case "generationConfig", "sampling_params":
			req.Choices = max(v.either("candidateCount", "n").choice(), req.Choices)
		case "n":
			req.Choices = max(v.choice(), 1)
		case "prompt", "text", "input_ids", "messages":
			req.Prompts = max(countPrompts(v), req.Prompts)
		case "tools", "functions", "toolConfig":
			req.OffersTools = (v.isObject() || v.first() != nil) && !fields.get("tool_choice").is("none") || req.OffersTools
		case "include_reasoning", "reasoning", "reasoning_format":
			req.HidesReasoning = req.HidesReasoning || key[0] == 'i' && string(v) == "false" || v.get("exclude").isTrue() || v.is("hidden")
		}
	}
	if s.route.anyOperation {
		req.Operation = operationOf(req.Model, fields)
	}
	if !request.Generates(req.Operation) {
		req.Prompts = 1
	}
	req.Choices = min(req.Choices*req.Prompts, MaxChoices)
	req.Resembles = req.Stream && !s.route.Known() && !s.route.unmeasured &&
		(req.Model != "" || fields.has("messages", "prompt", "input", "inputs", "text", "contents"))
	return req
}

// countPrompts counts a list of texts, of token lists or of conversations. A list
// with a token id in it is one prompt, and so is a list of messages.
func countPrompts(list value) (count int) {
	for element := range list.elements() {
		if !element.isString() && !element.isArray() {
			return 1
		}
		count++
	}
	return count
}

// operationOf tells the operation on a path that serves any.
func operationOf(model string, fields value) string {
	switch {
	case fields.has("messages"):
		return request.Chat
	case fields.has("query", "queries", "text_1"):
		return request.Rerank
	case strings.Contains(model, "embed"), fields.has("input"):
		return request.Embeddings
	case fields.has("prompt", "inputs", "text"):
		return request.TextCompletion
	}
	return request.Chat
}
