package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/demo"
)

func TestPageFollowsTrafficAndKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	hostile := `<img src=x onerror="document.body.id='owned'">` + strings.Repeat("w", 120)
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":        harness.Completion(20, 5*time.Millisecond),
		"missing": {harness.Refuse(http.StatusNotFound, "no such model")},
	}))
	s := harness.Serve(t, upstream.URL)

	// An ingress often puts the page below a prefix.
	web, err := url.Parse(s.WebURL)
	harness.Check(t, err)
	ingress := httputil.NewSingleHostReverseProxy(web)
	ingress.ErrorLog = log.New(io.Discard, "", 0)
	pageURL := harness.StartUpstream(t, http.StripPrefix("/gpu-1", ingress)).URL + "/gpu-1/"
	b := openBrowser(t, pageURL)
	b.awaitText("No traffic yet", "curl -N "+s.URL+"/v1/chat/completions")
	b.checkLooks("empty")

	harness.Chat{Model: hostile}.To(s.URL).OK(t)
	harness.Chat{Model: "plain"}.To(s.URL).OK(t)
	harness.Chat{Model: "missing"}.To(s.URL).Expect(t, http.StatusNotFound)
	b.awaitText(hostile, "learning", "rejected 404", "of 3 requests")
	b.want(`document.body.id + document.querySelectorAll("main img").length`, "0")
	b.checkLooks("names")

	b.click(`#fleet a[href="?model=plain"]`)
	b.await(textOf("#detail bdi"), "plain")
	b.want("location.href", pageURL+"?model=plain")
	b.checkClean(pageURL)

	s.Kill()
	b.awaitText("tokenpace does not answer")
	b.want("document.title", "stale · tokenpace")
	b.read("scrollTo(0, 300)")
	b.want(`document.elementFromPoint(innerWidth / 2, lost.getBoundingClientRect().top + 10).closest("#lost") !== null`, "true")
	b.checkLooks("stale")
}

func TestPageSaysAtOnceThatTheUpstreamIsGone(t *testing.T) {
	t.Parallel()
	upstream := harness.StartUpstream(t, harness.ByModel(map[string]harness.Script{
		"":     harness.Completion(20, time.Millisecond),
		"busy": {harness.Refuse(http.StatusServiceUnavailable, "busy")},
	}))
	s := harness.Serve(t, upstream.URL, "--baseline.tpot", "1s")
	chat := harness.Chat{Model: llama}.To(s.URL)
	chat.OK(t)
	harness.Chat{Model: "busy"}.To(s.URL).Expect(t, http.StatusServiceUnavailable)
	b := openBrowser(t, s.WebURL)
	b.awaitText("error 503")

	upstream.Stop()
	for range 4 {
		chat.Expect(t, http.StatusServiceUnavailable)
	}
	b.await(textOf("main > :first-child h2"), "cannot reach "+upstream.Addr+": connection refused")
	b.awaitText("4 requests failed", "Start the server")
	b.want(textOf("#requests tbody .about b"), "unreachable")
	b.want(`document.title + document.querySelectorAll("#detail.healthy, #fleet .healthy").length`, "unreachable · tokenpace0")
	b.await(`document.querySelector("#outcomes .error rect") !== null`, "true")
	b.checkLooks("unreachable")

	upstream.Restart()
	b.await(textOf("#problem"), "")
}

func TestPageOfAClosedPortAndOfOneThatHangs(t *testing.T) {
	t.Parallel()
	hanging := harness.StartUpstream(t, harness.Script{harness.Hold(nil)})
	waiting := harness.Serve(t, hanging.URL)
	for range 3 {
		go func() { _, _ = harness.Chat{Model: llama}.To(waiting.URL).Do(t.Context()) }()
	}

	closed := harness.FreeAddr(t)
	s := harness.Serve(t, "http://"+closed)
	harness.Chat{Model: llama}.To(s.URL).Expect(t, http.StatusServiceUnavailable)
	b := openBrowser(t, s.WebURL)
	b.await(textOf("main > :first-child h2"), "cannot reach "+closed+": connection refused")
	b.await(`document.querySelector("#outcomes .error rect") !== null`, "true")
	b.want(textOf("#welcome"), "")

	b.do(chromedp.Navigate(waiting.WebURL))
	b.awaitText("no answer from "+hanging.Addr, "3 requests in flight with no output")
	b.want(`document.querySelector("#in-flight .waiting rect") !== null`, "true")
	b.checkLooks("hanging")
}

func TestPageOfWatchShowsEachEngineAsItIs(t *testing.T) {
	t.Parallel()
	engine := demo.NewEngine()
	t.Cleanup(engine.Close)
	up := harness.StartUpstream(t, engine)
	slow := harness.StartUpstream(t, harness.Page(harness.Hold(nil)))
	noPace := harness.StartUpstream(t, harness.Page(harness.Raw("tgi_queue_size 7\ntgi_batch_current_size 3\n")))
	down, web := harness.FreeAddr(t), harness.FreeAddr(t)
	watch := harness.Start(t, harness.Command{Name: harness.Binary(t), Args: []string{
		"watch", up.URL, slow.URL, noPace.URL, "http://" + down, "--interval", "1s", "--web.listen-address", web,
	}})
	watch.AwaitOK("http://" + web + "/healthz")
	harness.Chat{MaxTokens: 100}.To(up.URL).OK(t)

	b := openBrowser(t, "http://"+web)
	row := func(instance string) string {
		return textOf(`#fleet tr[data-key*="` + url.QueryEscape(instance) + `&"]`)
	}
	b.await(`/^down .* Since .*connection refused/.test(`+row(down)+`)`, "true")
	b.await(`/^metrics time out /.test(`+row(slow.Addr)+`)`, "true")
	b.await(`/no pace.* 3 7/.test(`+row(noPace.Addr)+`)`, "true")
	b.await(`/^(learning|idle) /.test(`+row(up.Addr)+`)`, "true")
	b.want(`[...document.querySelectorAll("#fleet tbody .state")].slice(0, 2).map(state => state.innerText).sort()`, "down,metrics time out")
	b.checkLooks("watch")
	b.checkClean("http://" + web)
}
