// Package accuracy holds a sidecar's figures to those of the real engine behind it.
package accuracy

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/e2e/testmodel"
	"github.com/tokenpace/tokenpace/internal/request"
)

// Kind is a kind of reply.
type Kind string

// The kinds. All but Text need a harness.VLLM.
const (
	Text       Kind = "text"
	ToolCall   Kind = "tool calls"
	StopString Kind = "stop strings"
)

// Kinds lists every kind.
func Kinds() []Kind { return []Kind{Text, ToolCall, StopString} }

// Load is requests at random moments, with prompts of 20 to 420 tokens and replies of about 60.
type Load struct {
	Requests  int
	PerSecond float64
	Kinds     []Kind // take turns
	Seed      uint64
}

// Call is a request that has been answered.
type Call struct {
	Kind  Kind
	Reply *harness.Reply
}

// Offer sends the load, and gives the calls by the ids of their replies.
func (l Load) Offer(t harness.T, url string) map[string]Call {
	t.Helper()
	random := rand.New(rand.NewPCG(l.Seed, 0))
	calls := map[string]Call{}
	var mu sync.Mutex
	var running sync.WaitGroup
	for i := range l.Requests {
		kind := l.Kinds[i%len(l.Kinds)]
		req := kind.chat(random).To(url)
		running.Go(func() {
			reply, err := req.Do(context.Background())
			if err != nil || reply.Last("usage").Raw == "" {
				t.Errorf("a reply has no usage: %v", err)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			calls[reply.Last("id").String()] = Call{kind, reply}
		})
		time.Sleep(request.Span(random.ExpFloat64() / l.PerSecond))
	}
	running.Wait()
	return calls
}

func (k Kind) chat(random *rand.Rand) harness.Chat {
	// The prompt owes nothing to the seed, so that a shared server has not cached it.
	chat := harness.Chat{Prompt: testmodel.Prompt(20+random.IntN(400), rand.Uint64()), MaxTokens: 20 + random.IntN(80)}
	switch k {
	case ToolCall:
		return chat.CallingTool(5 + random.IntN(20))
	case StopString:
		return chat.With("stop", []string{"</end_of_the_reply>"})
	case Text:
	}
	return chat
}
