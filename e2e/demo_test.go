package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

func TestDemoGoesThroughItsScenes(t *testing.T) {
	t.Parallel()
	s := harness.StartSidecar(t, harness.Command{Args: []string{"demo"}})
	s.AwaitOutput("Status page  " + s.WebURL + "/")
	story := regexp.MustCompile(`(?s)Scene: Healthy.*Verdict: healthy.*Scene: Own overload.*Verdict: saturated.*Scene: Recovery.*Verdict: healthy.*Scene: Broken cache.*Verdict: degraded.*tenant=agents.*Scene: Hidden tenant.*Verdict: contended`)
	harness.Within(t, 4*time.Minute, func() error { return harness.Want(story.MatchString(s.Output()), "the story is not whole") })
	if beforeTenant, _, _ := strings.Cut(s.Output(), "Scene: Hidden tenant"); strings.Contains(beforeTenant, "Verdict: contended") {
		t.Error("our own load was blamed on someone else")
	}
	s.AwaitSum(1, "tokenpace_capacity_state", "state=contended")

	b := openBrowser(t, s.WebURL)
	b.awaitText("the engine and its traffic are simulated", "demo-model")
	// A few more seconds give the charts something to show of the tenant.
	harness.Eventually(t, func() error {
		return harness.Want(b.read(`document.querySelectorAll(".dots.contended circle").length >= 6`) == "true", "the curve shows too little of the tenant")
	})
	b.want(`document.querySelector(".verdict .state").innerText`, "contended")
	b.want(textOf("#detail .cause"), "traffic around the proxy")
	b.want(`/through the proxy/.test(detail.innerText) + " " + /provider/.test(document.body.textContent)`, "true false")
	b.want(`[...document.querySelectorAll(".episode .state")].map(state => state.innerText)`, "contended,degraded,saturated")
	b.want(`document.querySelectorAll("svg[role=img]").length`, "7")
	b.checkLooks("status")
	b.checkClean(s.WebURL)

	if code := s.Stop(); code != 0 {
		t.Errorf("the demo exited with %d", code)
	}
	report, code := harness.Run(t, harness.Command{Name: harness.Binary(t), Args: []string{"report", s.LogPath}})
	if code != 0 || !regexp.MustCompile(`(?s)Episodes.*saturated.*degraded, cache misses.*contended`).MatchString(report) {
		t.Errorf("the log does not tell the same story:\n%s", report)
	}
}
