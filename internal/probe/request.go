package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
)

const chatPath = "/chat/completions"

// baseURL matches what an SDK adds only /chat/completions to: a version, or an Azure deployment.
var baseURL = regexp.MustCompile(`(^|[^/])/(v\d[a-z0-9]*(/|$)|deployments/[^/]+$)`)

// Endpoint splits what a user gave into the upstream, which keeps any query, and the path
// below it. It takes a server's root, an SDK's base URL, or the whole URL of chat completions.
func Endpoint(given string) (upstream, path string) {
	address, query, hasQuery := strings.Cut(strings.TrimSpace(given), "?")
	upstream, whole := strings.CutSuffix(strings.TrimRight(address, "/"), chatPath)
	path = chatPath
	if !whole && !baseURL.MatchString(upstream) {
		path = "/v1" + chatPath
	}
	if hasQuery {
		upstream += "?" + query
	}
	return upstream, path
}

// Each of these words is one token in common tokenizers.
const fillerWords = `time year people way day man thing woman life child world school state family student group
country problem hand part place case week company system program question work night point home water room mother area
money story fact month lot right study book eye job word business issue side kind head house service friend father power
hour game line end member law car city name team minute idea body back parent face level office door health person art`

// The task is open-ended, so that the model runs to its limit, and free prose,
// so that speculative decoding gains no more on it than on real work.
const (
	task       = "\n\nIgnore the words above. Write a long story about a lighthouse keeper, and keep going."
	taskTokens = 20
	// minFiller words make it as good as certain that no two prompts start alike.
	minFiller = 8
	// MinInputTokens is the size of the shortest prompt.
	MinInputTokens = taskTokens + minFiller
)

// prompt is random from its first word on, so that no prefix cache can hold it.
func prompt(tokens int) string {
	words := strings.Fields(fillerWords)
	filler := make([]string, max(tokens-taskTokens, minFiller))
	for i := range filler {
		filler[i] = words[rand.IntN(len(words))]
	}
	return strings.Join(filler, " ") + task
}

// wording is one way to ask for a bounded stream. No single one suits every server.
type wording struct {
	limitField string
	askUsage   bool
}

func wordings() []wording {
	return []wording{{"max_tokens", true}, {"max_completion_tokens", true}, {"max_tokens", false}}
}

func (p *Prober) request(ctx context.Context, inputTokens int, header http.Header) (*http.Request, error) {
	how := wordings()[p.wording]
	body := map[string]any{
		"model": p.Model, "stream": true, how.limitField: p.OutputTokens,
		"messages": []map[string]string{{"role": "user", "content": prompt(inputTokens)}},
	}
	if how.askUsage {
		body["stream_options"] = map[string]bool{"include_usage": true}
	}
	maps.Copy(body, p.ExtraBody)
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.Path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header = header.Clone()
	return request, nil
}
