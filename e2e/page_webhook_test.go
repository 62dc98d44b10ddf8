package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

const webhookSecret = "/services/T0/B0/s3cret"

// receiveWebhook answers with the statuses in turn and then with 200, and passes on the posts that it
// accepted. It leaves out those of other states, which a short window can give on a busy machine.
func receiveWebhook(t *testing.T, state string, statuses ...int) (url string, posts <-chan gjson.Result) {
	accepted := make(chan gjson.Result, 16)
	var seen atomic.Int64
	receiver := harness.StartUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if gjson.GetBytes(body, "episode.state").Str != state {
			return
		}
		if turn := int(seen.Add(1)); turn <= len(statuses) {
			w.WriteHeader(statuses[turn-1])
		} else if r.Method == http.MethodPost && r.URL.Path == webhookSecret && r.Header.Get("Content-Type") == "application/json" {
			accepted <- gjson.ParseBytes(body)
		}
	}))
	return receiver.URL + webhookSecret, accepted
}

// throttleUntil refuses every request with 429 until the gate is opened.
func throttleUntil(open *atomic.Bool) harness.Script {
	return harness.Script{
		func(x *harness.Exchange) bool {
			return open.Load() || harness.Refuse(http.StatusTooManyRequests, "slow down")(x)
		},
		harness.Tokens(10, time.Millisecond), harness.Finish(),
	}
}

func wantPost(t *testing.T, posts <-chan gjson.Result, want string, texts ...string) gjson.Result {
	t.Helper()
	post := harness.Receive(t, posts, "a post of "+want)
	if got := post.Get("[event,episode.state,episode.cause,episode.ongoing]").Raw; got != want {
		t.Fatalf("got %s, want %s", post, want)
	}
	for _, text := range texts {
		if !strings.Contains(post.Get("text").Str, text) {
			t.Errorf("no %q in %s", text, post)
		}
	}
	return post
}

func TestWebhookOfASidecarTellsAnEpisodeAndKeepsItsURLSecret(t *testing.T) {
	t.Parallel()
	var recovered atomic.Bool
	upstream := harness.StartUpstream(t, throttleUntil(&recovered))
	url, posts := receiveWebhook(t, "failing", http.StatusBadGateway)
	s := harness.Serve(t, upstream.URL, "--notify.webhook", url, "--notify.after", "2s", "--verdict.window", "2s")
	const model = "<!channel> @here " + llama
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = harness.Chat{Model: model}.To(s.URL).Do(t.Context())
		}
	}()
	post := wantPost(t, posts, `["started","failing","throttled",true]`, llama, "× throttled 429", "quota")
	if strings.ContainsAny(post.Get("text").Str, "<@") || post.Get("episode.model").Str != model {
		t.Errorf("got %s", post)
	}
	recovered.Store(true)
	post = wantPost(t, posts, `["ended","failing","throttled",false]`, "Over")

	api := harness.Get(t, s.WebURL+"/api/v1/status")
	if shown := gjson.GetBytes(api, `episodes.#(state=="failing")`).Raw; shown != post.Get("episode").Raw {
		t.Errorf("the API has %s, and the post %s", shown, post)
	}
	if all := s.Output() + string(api) + string(harness.Get(t, s.WebURL)) + string(harness.Get(t, s.WebURL+"/metrics")); strings.Contains(all, "s3cret") {
		t.Error("the URL was shown")
	}
}

func TestWebhookOfAProbeThatCannotPostSaysSoWithoutItsURL(t *testing.T) {
	t.Parallel()
	var recovered atomic.Bool
	upstream := harness.StartUpstream(t, throttleUntil(&recovered))
	url, posts := receiveWebhook(t, "failing", http.StatusNotFound)
	p := harness.Start(t, harness.Command{Name: harness.Binary(t), Env: []string{"TOKENPACE_NOTIFY_WEBHOOK=" + url}, Args: []string{
		"probe", "--upstream", upstream.URL, "--model", llama, "--every", "1s", "--verdict.window", "2s", "--notify.after", "1s", "--web.listen-address", "127.0.0.1:0",
	}})
	p.AwaitOutput("it answered 404")
	recovered.Store(true)
	wantPost(t, posts, `["ended","failing","throttled",false]`, llama)
	if strings.Contains(p.Output(), "s3cret") {
		t.Errorf("the URL is in %s", p.Output())
	}
}

func TestWebhookOfWatchNamesTheReplica(t *testing.T) {
	t.Parallel()
	engine := harness.StartUpstream(t, harness.Page(harness.Raw("tgi_queue_size 7\ntgi_batch_current_size 3\n")))
	url, posts := receiveWebhook(t, "saturated")
	harness.Start(t, harness.Command{Name: harness.Binary(t), Args: []string{
		"watch", engine.URL, "--interval", "1s", "--verdict.window", "4s", "--notify.webhook", url, "--notify.after", "1s", "--web.listen-address", "127.0.0.1:0",
	}})
	wantPost(t, posts, `["started","saturated","own_queue",true]`, "on `"+engine.Addr+"` is saturated", "up to 7 waiting", "Add replicas")
}

func TestAnIncidentOutlivesAKilledWatchAndIsPostedOnce(t *testing.T) {
	t.Parallel()
	var drained atomic.Bool
	var engines []string
	for range 3 {
		engines = append(engines, harness.StartUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			running, queued := 3, 7
			if drained.Load() {
				running, queued = 0, 0
			}
			_, _ = fmt.Fprintf(w, "vllm:num_requests_running{model_name=\"m\"} %d\nvllm:num_requests_waiting{model_name=\"m\"} %d\n"+
				"vllm:generation_tokens_total{model_name=\"m\"} %d\n", running, queued, time.Now().UnixMilli())
		})).URL)
	}
	url, posts := receiveWebhook(t, "saturated")
	dir := t.TempDir()
	args := append([]string{"--interval", "1s", "--verdict.window", "4s", "--notify.webhook", url, "--notify.after", "1s", "--state-dir", dir}, engines...)
	first := harness.Watch(t, args...)
	wantPost(t, posts, `["started","saturated","own_queue",true]`)
	var stored gjson.Result
	first.Await(func() error {
		data, _ := os.ReadFile(filepath.Join(dir, "episodes.json"))
		stored = gjson.GetBytes(data, "open")
		return harness.Want(len(stored.Array()) == 3, "open are %s", stored)
	})
	first.Kill()

	second := harness.Watch(t, args...)
	second.Await(func() error {
		got := gjson.GetBytes(harness.Get(t, second.WebURL+"/api/v1/status"), "episodes.#(ongoing==true)#.from").Raw
		return harness.Want(got == stored.Get("#.from").Raw, "episodes go on from %s, want %s", got, stored.Get("#.from"))
	})
	drained.Store(true)
	if post := wantPost(t, posts, `["ended","saturated","own_queue",false]`, "on 3 replicas"); len(post.Get("incident.instances").Array()) != 3 {
		t.Errorf("got %s", post)
	}
}
