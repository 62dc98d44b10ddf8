package wire

import (
	"strings"

	"github.com/tokenpace/tokenpace/internal/request"
)

// Route is what the path of a POST says about it. The zero Route is an unknown
// path, whose reply may still turn out to be a stream in a known dialect.
type Route struct {
	// Operation is the usual one for the path. A Request has the last word.
	Operation string
	// Model is the model that the path names, if any.
	Model string
	// TakesUsageOption says that the route knows stream_options.include_usage.
	TakesUsageOption bool

	streams        streaming
	pathNamesModel bool // rather than only standing in for the body's
	anyOperation   bool // the path serves whatever the model does
	anyReply       bool // a reply need not be JSON
	bedrock        bool
	// unmeasured marks a path that takes a model's name or a prompt, but does not run the model.
	unmeasured bool
}

type streaming uint8

const (
	onRequest streaming = iota
	byDefault
	always
)

// Known says whether the path is one that runs a model.
func (r Route) Known() bool { return r.Operation != "" }

// MatchRoute matches the end of a path, so that any prefix is allowed.
func MatchRoute(path string) Route {
	path = strings.TrimSuffix(path, "/")
	ends := func(suffixes ...string) bool {
		for _, suffix := range suffixes {
			if strings.HasSuffix(path, suffix) {
				return true
			}
		}
		return false
	}
	deployment := segmentAfter(path, "/deployments/")
	switch {
	case ends("/chat/completions"):
		return Route{Operation: request.Chat, Model: deployment, TakesUsageOption: true}
	case ends("/completions"):
		return Route{Operation: request.TextCompletion, Model: deployment, TakesUsageOption: true}
	case ends("/responses", "/v1/messages", "/chat/completions/batch", "/v1/chat", "/v2/chat"):
		return Route{Operation: request.Chat, Model: deployment}
	case ends("/api/chat"):
		return Route{Operation: request.Chat, streams: byDefault}
	case ends("/api/generate"):
		return Route{Operation: request.TextCompletion, streams: byDefault}
	case ends("/api/pull", "/api/push", "/api/create", "/api/show", "tokenize", "/token/encode", "/count_tokens", "/input_tokens",
		"/count-tokens:rawPredict", "/apply-template", "/render"):
		return Route{unmeasured: true}
	case ends("/completion", "/infill"):
		return Route{Operation: request.TextCompletion}
	case ends("/generate"):
		return modelRoute(request.TextCompletion, onRequest, segmentAfter(path, "/v2/models/"))
	case ends("/generate_stream"):
		return modelRoute(request.TextCompletion, always, segmentAfter(path, "/v2/models/"))
	case ends("/embeddings", "/embedding", "/embed", "/embed_all", "/embed_sparse", "/pooling", "/encode"):
		return Route{Operation: request.Embeddings, Model: deployment}
	case ends("/rerank", "/reranking", "/score"):
		return Route{Operation: request.Rerank, Model: deployment}
	case ends("/classify"):
		return Route{Operation: request.Classify, Model: deployment}
	case ends("/audio/transcriptions", "/audio/translations"):
		return Route{Operation: request.Transcription, Model: deployment, anyReply: true}
	case ends("/audio/speech"):
		return Route{Operation: request.GenerateContent, Model: deployment, anyReply: true}
	case ends("/invocations"):
		return Route{Operation: request.Chat, Model: segmentAfter(path, "/endpoints/"), anyOperation: true, anyReply: true}
	case ends(":streamGenerateContent"):
		return modelRoute(request.GenerateContent, always, googleModel(path))
	case ends(":generateContent"):
		return modelRoute(request.GenerateContent, onRequest, googleModel(path))
	case ends(":embedContent", ":batchEmbedContents"):
		return modelRoute(request.Embeddings, onRequest, googleModel(path))
	case ends(":rawPredict", ":streamRawPredict"):
		return Route{Operation: request.Chat, Model: googleModel(path), anyOperation: true}
	case ends("/converse", "/invoke"):
		return bedrockRoute(path, onRequest)
	case ends("/converse-stream", "/invoke-with-response-stream"):
		return bedrockRoute(path, always)
	}
	return Route{}
}

func modelRoute(operation string, streams streaming, model string) Route {
	return Route{Operation: operation, Model: model, streams: streams, pathNamesModel: model != ""}
}

// bedrockRoute reads /model/NAME/ACTION, where NAME may be an ARN with slashes in it.
func bedrockRoute(path string, streams streaming) Route {
	_, model, found := strings.Cut(path[:strings.LastIndexByte(path, '/')], "/model/")
	if !found {
		return Route{}
	}
	return Route{Operation: request.Chat, Model: model, streams: streams, anyOperation: true, bedrock: true}
}

func segmentAfter(path, marker string) string {
	_, rest, _ := strings.Cut(path, marker)
	if segment, _, more := strings.Cut(rest, "/"); more {
		return segment
	}
	return ""
}

func googleModel(path string) string {
	path = path[:strings.LastIndexByte(path, ':')]
	return path[strings.LastIndexByte(path, '/')+1:]
}
