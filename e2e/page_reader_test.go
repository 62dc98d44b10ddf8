package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/engine"
	"github.com/tokenpace/tokenpace/internal/fleet"
	"github.com/tokenpace/tokenpace/internal/status"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func healthy(model string) role { return role{model: model, state: verdict.Healthy, ratio: 1} }

func slowed(model string, ratio float64) role {
	return role{model: model, state: verdict.Contended, ratio: ratio}
}

const (
	recentRow  = "#requests section:first-child tbody tr"
	focusedRow = `document.activeElement.closest("tr")`
)

func TestPageUpdatesUnderFocusAndSelection(t *testing.T) {
	t.Parallel()
	s := sidecarStage(t)
	s.play(30, healthy(qwen), healthy(llama))
	b := openBrowser(t, s.URL)

	// The focused model's row moves to the top, and the selected request leaves its list.
	id := b.read(textOf(recentRow + " .id"))
	b.read(`getSelection().selectAllChildren(document.querySelector("` + recentRow + ` .id"))`)
	s.play(30, healthy(qwen), healthy(llama))
	b.awaitText("of 120 requests")
	b.want("getSelection()", id)
	b.read("getSelection().empty(), document.querySelector('nav a:last-child').focus()")
	for b.read("document.activeElement.innerText") != llama {
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	s.play(30, healthy(qwen), slowed(llama, 1.6))
	b.await(textOf("#fleet tbody .state"), "contended")
	b.want(`document.activeElement.innerText + " " + `+focusedRow+`.sectionRowIndex + " " + document.title`, llama+" 0 contended · tokenpace")
	b.want(`document.querySelectorAll("`+recentRow+`").length`, "10")

	// The selected words stay so while the sentence around them changes.
	b.read(`(text => getSelection().setBaseAndExtent(text, text.data.indexOf("usual"), text, text.data.indexOf(" at ")))(document.querySelector("#fleet td.why").firstChild)`)
	s.play(30, healthy(qwen), slowed(llama, 2.5))
	b.awaitText("150% slower")
	b.want("getSelection()", "usual 20 ms")

	// The rows change places between the press and the release.
	x, y := b.place("#fleet tbody tr:last-child a", 0.5)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	s.play(5, slowed(qwen, 3), healthy(llama))
	const refreshes = `performance.getEntriesByType("resource").length`
	b.await(refreshes+" > "+b.read(refreshes), "true")
	time.Sleep(300 * time.Millisecond) // for the page to take the answer, if it wrongly does
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.await(`new URLSearchParams(location.search).get("model")`, qwen)
	b.await(textOf("#detail .state"), "contended")
	b.checkClean(s.URL)
}

func TestPageLooksBackOnAnEpisodeAndGivesItsIDs(t *testing.T) {
	t.Parallel()
	s := sidecarStage(t)
	s.play(120, healthy(llama))
	s.play(20, slowed(llama, 1.34))
	s.play(100, slowed(llama, 3))
	worstID := requestID(llama, s.now)
	s.play(10, slowed(llama, 3.99))
	s.play(50, slowed(llama, 3))
	s.play(60, role{model: llama, state: verdict.Saturated, ratio: 1})
	s.play(40, role{model: llama, state: verdict.Failing, ratio: 1})
	for round := range 12 {
		roles := []role{healthy(llama)}
		for rare := range 5 {
			roles = append(roles, role{model: fmt.Sprint(qwen, "-lora-", rare), state: []verdict.State{verdict.Healthy, verdict.Idle}[round%2], ratio: 1, quiet: true})
		}
		s.play(10, roles...)
	}
	b := openBrowser(t, s.URL)
	call(b, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kolkata"})
	b.await(textOf(".episode.contended .when"), "contended 3 min 14:32:00 to 14:35:00")
	b.want(textOf(".episode.contended p"), "Decode was 200% slower than this server's usual 20 ms a token, and 299% slower at the peak. It hurt 180 of 180 requests.")
	b.want(textOf(".episode.failing p"), "The server refused requests as too many. 40 of 40 requests failed: 40 × throttled 429.")
	b.want(`/09:0\d/.test(document.body.textContent)`, "false")
	b.want(textOf("#requests section:last-child tbody td:nth-child(5)"), "79.8 ms")

	b.click(".episode.contended summary")
	s.play(1, healthy(llama))
	b.await(textOf("#fleet"), "")
	b.want(textOf(".episode.contended .id"), worstID)
	b.checkLooks("episodes")
	for _, width := range []int64{phoneWidth, 1920} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.want(`[...document.querySelectorAll(".id")].filter(id => id.scrollWidth > id.clientWidth + 1 || id.getBoundingClientRect().right > innerWidth).length`, "0")
	}

	call(b, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{Permission: &cdpbrowser.PermissionDescriptor{Name: "clipboard-read"}, Setting: cdpbrowser.PermissionSettingGranted})
	copied := func(selector string) string {
		b.click(selector)
		b.await(fmt.Sprintf("document.querySelector(%q).dataset.copied", selector), "Copied")
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("navigator.clipboard.readText()", chromedp.EvalAwaitPromise))
		harness.Check(t, err)
		return text
	}
	if got := copied(".episode.contended .id"); got != worstID {
		t.Errorf("one click copied %q, want %s", got, worstID)
	}
	// A page that is served in clear text from another machine has no navigator.clipboard.
	b.read("navigator.clipboard.writeText = undefined")
	if got := copied(".episode.contended .quote"); !strings.Contains(got, "Mar 2, 14:32 to 14:35 IST (3 min)") || !strings.Contains(got, "2026-03-02T14:34:00+05:30  "+worstID) {
		t.Errorf("the episode was copied as %q", got)
	}
	b.checkClean(s.URL)
}

func TestPageFollowsTheChosenModel(t *testing.T) {
	t.Parallel()
	s := sidecarStage(t)
	others := []role{healthy("a"), healthy("b"), healthy("c"), healthy("d")}
	s.play(60, append(others, healthy(qwen), slowed(llama, 1.6))...)
	b := openBrowser(t, s.URL)
	s.play(60, append(others, slowed(qwen, 2), healthy(llama))...)
	b.await(textOf("#fleet tbody a"), qwen)
	b.want(textOf("#detail bdi"), llama)
	b.checkLooks("models")

	b.do(chromedp.EmulateViewport(phoneWidth, 700, chromedp.EmulateTouch))
	b.do(chromedp.TapXY(b.place("#fleet tbody a", 0.5)))
	b.await(textOf("#detail bdi"), qwen)
	b.await("Math.abs(detail.getBoundingClientRect().top) < 20", "true")

	s.play(60, append(others, healthy(qwen), slowed(llama, 3))...)
	for _, reload := range []bool{false, true} {
		if reload {
			b.do(chromedp.Navigate(b.read("location.href")))
		}
		b.await(textOf("#detail h2"), "healthy "+qwen+" for 59 s")
		b.want(textOf(recentRow+" .id"), requestID(qwen, s.now.Add(-time.Second)))
		b.want(`document.querySelectorAll(".episode").length + " " + /Llama/.test(requests.innerText + episodes.innerText)`, "1 false")
	}
	b.click("#fleet .aside")
	b.await(`document.querySelectorAll(".episode").length`, "3")
	b.read("history.back()")
	b.await(`document.querySelectorAll(".episode").length`, "1")
	b.checkClean(s.URL)
}

func TestPageChartsCanBeReadByMouseTouchAndKeyboard(t *testing.T) {
	t.Parallel()
	s := sidecarStage(t)
	s.play(59, healthy(llama))
	s.play(60, slowed(llama, 1.6))
	b := openBrowser(t, s.URL)
	const usual, slow = " observed 20.0 ms expected at this load 20.0 ms", " · contended observed 32.0 ms expected at this load 20.0 ms"
	readout := textOf("#pace output")

	x, y := b.place("#pace svg", 0.755)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	b.await(readout, "09:01:30"+slow)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 1, 1))
	b.await(readout, "")

	b.read("document.querySelector('nav a:last-child').focus()")
	b.do(chromedp.KeyEvent(kb.Tab))
	b.await(readout, "09:01:58"+slow)
	b.do(chromedp.KeyEvent(kb.Home), chromedp.KeyEvent(kb.ArrowRight), chromedp.KeyEvent(kb.ArrowRight), chromedp.KeyEvent(kb.ArrowLeft))
	b.await(readout, "09:00:02"+usual)
	s.play(30, slowed(llama, 1.6))
	b.awaitText("of 149 requests")
	b.want(readout+` + " " + document.activeElement.parentNode.id`, "09:00:02"+usual+" pace")
	b.checkLooks("readout")

	b.do(chromedp.EmulateViewport(phoneWidth, 700, chromedp.EmulateTouch))
	b.do(chromedp.TapXY(b.place("#pace svg", 0.5)))
	b.await(readout, "09:01:14"+slow)
	b.want(`(box => box.left >= 0 && box.right <= innerWidth)(document.querySelector("output").getBoundingClientRect())`, "true")
	b.do(chromedp.TapXY(b.place("#curve .dots.contended circle:last-child", 0.5)))
	b.await(textOf("#curve output b"), "32.0 ms")
	b.want(`document.querySelectorAll(".chart:not([data-stops])").length`, "0")
	b.checkClean(s.URL)
}

func TestPageStartsWithTheModelsOfAFleetOf200(t *testing.T) {
	t.Parallel()
	s := newStage(t, status.Info{Watching: "200 engines"})
	name := func(i int) string { return fmt.Sprintf("vllm-llama-70b-%d.inference.svc:8000", i) }
	replicas := make([]role, 197)
	for i := range replicas {
		replicas[i] = role{instance: name(i), model: llama, state: verdict.Healthy, ratio: 1}
		if i >= 180 {
			replicas[i].model = qwen
		}
	}
	s.SetTargets([]engine.Health{
		{Instance: name(197), Condition: engine.Down, Detail: "Connection refused.", Since: s.now},
		{Instance: name(198), Condition: engine.Slow, Detail: "No whole page within 4 s.", Since: s.now},
		{Instance: name(199), Condition: engine.Up, Detail: "Its metrics give no pace."},
	})
	s.SetOutlook(&fleet.Outlook{Sizings: []fleet.Sizing{{Model: llama, Replicas: 180, Needed: 195, Summary: "180 replicas run, and 195 are needed."}}})
	s.play(90, replicas...)
	replicas[150].state, replicas[150].ratio = verdict.Contended, 1.45
	for i := 40; i < 60; i++ {
		replicas[i].state = verdict.Saturated
	}
	s.play(90, replicas...)
	b := openBrowser(t, s.URL)
	const rows = `document.querySelectorAll("#fleet tbody tr").length`
	b.want(`document.querySelector("main > :first-child").id + " " + `+rows, "fleet 5")
	b.want(textOf(".tallies"), "1 down 1 metrics time out 1 contended 20 saturated 176 healthy 1 no verdict")
	b.awaitText("195 are needed", llama+" on 20 replicas", "Show 17 replicas")
	b.checkLooks("fleet")

	b.click(`[data-open="` + llama + `"]`)
	b.await(rows, "182")
	b.want(textOf(`.model[data-key*="llama"] tr:nth-child(24) a`), name(2))
	b.checkLooks("fleet-open")

	// To read the selection lays the page out, which for each text that changes once froze it for seconds.
	b.read(`(read => { window.reads = 0; window.getSelection = () => { window.reads++; return read(); } })(getSelection)`)
	s.play(30, replicas...)
	b.await(`document.querySelector("#episodes .when b").innerText`, "2 min")
	b.want("reads > 0 && reads < 10", "true")
	if os.Getenv("TOKENPACE_SCREENSHOTS") != "" {
		b.read(`window.longest = 0, new PerformanceObserver(list => { for (const e of list.getEntries()) longest = Math.max(longest, e.duration) }).observe({type: "long-animation-frame"})`)
		for range 5 {
			s.play(7, replicas...)
			time.Sleep(2 * time.Second)
		}
		t.Logf("the longest frame of over 50 ms in five refreshes: %s ms", b.read("longest"))
	}

	b.click(`.model[data-key*="llama"] tr:nth-child(120) a`)
	b.await(`/^healthy .*-118\.inference/.test(`+textOf("#detail h2")+`)`, "true")
	b.want(`document.querySelector('.model[data-key*="llama"] .fleet').scrollTop > 0`, "true")

	b.click("#filter")
	b.do(chromedp.KeyEvent("70b-19"))
	b.await(`[...document.querySelectorAll(".model[data-key*=Qwen] td.who")].map(td => td.innerText.match(/-(\d+)\./)[1])`, "190,191,192,193,194,195,196")
	b.want(`document.activeElement.id + " " + document.activeElement.value`, "filter 70b-19")
	b.checkClean(s.URL)
}
