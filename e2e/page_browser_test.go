package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

const (
	desktopWidth = 1280
	phoneWidth   = 360
)

// browser is one tab of headless Chromium, which can reach nothing but loopback.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	requested  []string
	complaints []string
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	harness.Check(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, giveUp := context.WithTimeout(context.Background(), 5*harness.Patience)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stop(); giveUp() })
	b := &browser{t: t, ctx: ctx}
	b.do(chromedp.Navigate("about:blank"))
	harness.Check(t, chromedp.Listen(ctx, b.note))
	b.do(chromedp.EmulateViewport(desktopWidth, 600), chromedp.Navigate(url))
	return b
}

func (b *browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requested = append(b.requested, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, e.ExceptionDetails.Text)
	case *log.EventEntryAdded:
		b.complaints = append(b.complaints, e.Entry.Text)
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// read evaluates JavaScript, and gives the result as text.
func (b *browser) read(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	harness.Check(b.t, err)
	return text
}

func (b *browser) want(expression, want string) {
	b.t.Helper()
	if got := b.read(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

func (b *browser) await(expression, want string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		got := b.read(expression)
		return harness.Want(got == want, "%s is %q, want %q", expression, got, want)
	})
}

// call sends one command of the DevTools protocol.
func call[P, R any](b *browser, command cdp.Command[P, R], params P) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, command, params)
	harness.Check(b.t, err)
}

// place scrolls to an element, and gives the point at a share of its width and half of its height.
func (b *browser) place(selector string, share float64) (x, y float64) {
	b.t.Helper()
	point, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`{
		const element = document.querySelector(%q);
		element.scrollIntoView({block: "nearest"});
		const box = element.getClientRects()[0];
		[box.left + %v * box.width, box.top + box.height / 2]}`, selector, share)))
	harness.Check(b.t, err)
	return point[0], point[1]
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(b.place(selector, 0.5)))
}

// textOf is the expression for an element's text as it is shown, on one line; empty if there is none.
func textOf(selector string) string {
	return fmt.Sprintf(`(document.querySelector(%q)?.innerText ?? "").replace(/\s+/g, " ").trim()`, selector)
}

func (b *browser) awaitText(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		harness.Eventually(b.t, func() error {
			shown := b.read("document.body.innerText")
			return harness.Want(strings.Contains(shown, text), "no %q in %s", text, shown)
		})
	}
}

// checkClean fails on an error in the console, such as a breach of the page's policy, or a request outside prefix.
func (b *browser) checkClean(prefix string) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.complaints) > 0 || len(b.requested) == 0 {
		b.t.Errorf("after %d requests, the console holds %q", len(b.requested), b.complaints)
	}
	for _, url := range b.requested {
		if !strings.HasPrefix(url, prefix) {
			b.t.Errorf("the page loaded %s", url)
		}
	}
}

// overlappingChartText lists the labels of a chart that run into another.
const overlappingChartText = `[...document.querySelectorAll(".chart > svg")].flatMap(svg => {
	const labels = [...svg.querySelectorAll("text:not(.halo)")].map(text => [text.textContent, text.getBoundingClientRect()]);
	const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
	return labels.filter(([, a]) => labels.some(([, b]) => overlap(a, b))).map(([text]) => text);
})`

// checkLooks tries both themes and a phone. TOKENPACE_SCREENSHOTS names a directory to keep their pictures in.
func (b *browser) checkLooks(name string) {
	b.t.Helper()
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"dark", "dark", desktopWidth}, {"phone", "light", phoneWidth}, {"light", "light", desktopWidth}} {
		call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		b.do(chromedp.EmulateViewport(look.width, 600))
		b.want(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 ? "dark" : "light"`, look.scheme)
		b.want("document.documentElement.scrollWidth <= innerWidth", "true")
		b.want(overlappingChartText, "")
		if dir := os.Getenv("TOKENPACE_SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			harness.Check(b.t, err)
			harness.Check(b.t, os.WriteFile(filepath.Join(dir, name+"-"+look.name+".png"), picture, 0o644))
		}
	}
}
