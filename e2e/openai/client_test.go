// Package openai drives tokenpace with the official OpenAI client. It stands
// apart so that the other tests need not compile that.
package openai

import (
	"errors"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

const tokens = 20

func connect(server string) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(server+"/v1"), option.WithAPIKey("unused"), option.WithRequestTimeout(harness.Patience)))
}

func chatParams() openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: harness.ModelName, MaxTokens: openai.Int(tokens), Temperature: openai.Float(0),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("bad dog")},
	}
}

func streamChat(t *testing.T, client *openai.Client, params openai.ChatCompletionNewParams) (whole openai.ChatCompletionAccumulator, err error) {
	stream := client.Chat.Completions.NewStreaming(t.Context(), params, option.WithJSONSet("cache_prompt", false))
	defer stream.Close()
	for stream.Next() {
		chunk := stream.Current()
		if len(chunk.Choices) == 0 && !params.StreamOptions.IncludeUsage.Value {
			t.Error("got a chunk without choices, though usage was not asked for")
		}
		whole.AddChunk(chunk)
	}
	return whole, stream.Err()
}

func TestClientThroughToLlamaCpp(t *testing.T) {
	t.Parallel()
	engine := harness.LlamaServer(t)
	s := harness.Serve(t, engine.URL, "--inject-usage")
	client, seen := connect(s.URL), 0
	wantRecord := func(input, output int64) {
		t.Helper()
		seen++
		r := s.Records(seen)[seen-1]
		if r.Outcome != request.OK || request.Value(r.InputTokens) != input || request.Value(r.OutputTokens) != output || output != tokens {
			t.Errorf("recorded %s with %d tokens in and %d out; the client has %d and %d",
				r.Outcome, request.Value(r.InputTokens), request.Value(r.OutputTokens), input, output)
		}
	}

	withUsage := chatParams()
	withUsage.StreamOptions.IncludeUsage = openai.Bool(true)
	direct, err := streamChat(t, connect(engine.URL), withUsage)
	harness.Check(t, err)
	for _, params := range []openai.ChatCompletionNewParams{withUsage, chatParams()} {
		proxied, err := streamChat(t, client, params)
		harness.Check(t, err)
		if got, want := proxied.Choices[0].Message.Content, direct.Choices[0].Message.Content; got != want || got == "" {
			t.Errorf("got %q, and %q without the proxy", got, want)
		}
		wantRecord(direct.Usage.PromptTokens, direct.Usage.CompletionTokens)
	}

	whole, err := client.Chat.Completions.New(t.Context(), chatParams())
	harness.Check(t, err)
	wantRecord(whole.Usage.PromptTokens, whole.Usage.CompletionTokens)

	events := client.Responses.NewStreaming(t.Context(), responses.ResponseNewParams{
		Model: harness.ModelName, MaxOutputTokens: openai.Int(tokens), Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("bad dog")},
	})
	var usage responses.ResponseUsage
	for events.Next() {
		usage = events.Current().Response.Usage
	}
	harness.Check(t, errors.Join(events.Err(), events.Close()))
	wantRecord(usage.InputTokens, usage.OutputTokens)

	models, err := client.Models.List(t.Context())
	harness.Check(t, err)
	if len(models.Data) != 1 || models.Data[0].ID != harness.ModelName {
		t.Errorf("the models are %v", models.Data)
	}
	s.Stop()
	s.Records(seen)
}

func TestClientUnderstandsFailures(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.Script{harness.Tokens(3, 0), harness.Reset()})
	s := harness.Serve(t, upstream.URL)
	client := connect(s.URL)
	client.Chat.Completions.Options = append(client.Chat.Completions.Options, option.WithMaxRetries(0))
	if _, err := streamChat(t, client, chatParams()); err == nil {
		t.Error("a broken stream passed as complete")
	}

	upstream.Stop()
	_, err := streamChat(t, connect(s.URL), chatParams())
	if failure, ok := errors.AsType[*openai.Error](err); !ok || failure.StatusCode != http.StatusServiceUnavailable || failure.Message == "" {
		t.Errorf("got %v, want an API error 503 with a message", err)
	}
	s.AwaitSum(3, "tokenpace_upstream_failures_total", "reason=unreachable") // the client retries twice
}
