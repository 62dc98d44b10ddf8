package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tokenpace/tokenpace/e2e/harness"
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
	b.awaitText("Charts for "+hostile, "learning", "rejected 404", "of 3 requests")
	b.want(`document.body.id + document.querySelectorAll("main img").length`, "0")
	b.checkLooks("names")

	b.do(chromedp.Navigate(b.read(`document.querySelector(".verdict a").href`)))
	b.awaitText("Charts for plain")
	b.checkClean(pageURL)

	s.Kill()
	b.awaitText("The sidecar does not answer")

	report := filepath.Join(t.TempDir(), "report.html")
	if output, code := harness.Run(t, harness.Command{Name: harness.Binary(t), Args: []string{"report", s.LogPath, "--html", report}}); code != 0 {
		t.Fatal(output)
	}
	b = openBrowser(t, "file://"+report)
	b.awaitText("Inference latency report", hostile)
	b.want(`document.querySelectorAll("img, script").length + " " + document.querySelectorAll("svg[role=img]").length`, "0 8")
	b.checkLooks("report")
	b.checkClean("file://" + report)
}
