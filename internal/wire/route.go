package wire

import (
	"strings"

	"github.com/tokenpace/tokenpace/internal/record"
)

// Route is what the path of a POST says about it. The zero Route is an unknown
// path, whose reply may still turn out to be a stream in a known dialect.
type Route struct {
	Operation string
	// Model is the model that the path names, if any.
	Model string
	// TakesUsageOption says that the route knows stream_options.include_usage.
	TakesUsageOption bool

	streams        streaming
	pathNamesModel bool // rather than only standing in for the body's
}

type streaming uint8

const (
	onRequest streaming = iota
	byDefault
	always
)

// Known says whether the path is a generation or embedding route.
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
		return Route{Operation: record.Chat, Model: deployment, TakesUsageOption: true}
	case ends("/completions"):
		return Route{Operation: record.TextCompletion, Model: deployment, TakesUsageOption: true}
	case ends("/responses", "/v1/messages"):
		return Route{Operation: record.Chat, Model: deployment}
	case ends("/api/chat"):
		return Route{Operation: record.Chat, streams: byDefault}
	case ends("/api/generate"):
		return Route{Operation: record.TextCompletion, streams: byDefault}
	case ends("/completion", "/infill"):
		return Route{Operation: record.TextCompletion}
	case ends("/generate"):
		return modelRoute(record.TextCompletion, onRequest, segmentAfter(path, "/v2/models/"))
	case ends("/generate_stream"):
		return modelRoute(record.TextCompletion, always, segmentAfter(path, "/v2/models/"))
	case ends("/embeddings", "/embedding", "/embed"):
		return Route{Operation: record.Embeddings, Model: deployment}
	case ends(":streamGenerateContent"):
		return modelRoute(record.GenerateContent, always, geminiModel(path))
	case ends(":generateContent"):
		return modelRoute(record.GenerateContent, onRequest, geminiModel(path))
	case ends(":embedContent", ":batchEmbedContents"):
		return modelRoute(record.Embeddings, onRequest, geminiModel(path))
	}
	return Route{}
}

func modelRoute(operation string, streams streaming, model string) Route {
	return Route{Operation: operation, Model: model, streams: streams, pathNamesModel: model != ""}
}

func segmentAfter(path, marker string) string {
	_, rest, _ := strings.Cut(path, marker)
	if segment, _, more := strings.Cut(rest, "/"); more {
		return segment
	}
	return ""
}

func geminiModel(path string) string {
	path = path[:strings.LastIndexByte(path, ':')]
	return path[strings.LastIndexByte(path, '/')+1:]
}
