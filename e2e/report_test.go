package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

const reportDays = 20

// probedForWeeks gives the page on two providers, of which one is slow each afternoon and the other once refuses every probe.
func probedForWeeks(t *testing.T) (url string, result reportedEpisodes) {
	var log strings.Builder
	start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	for i := range reportDays * 24 * 6 * 2 {
		at := start.Add(time.Duration(i) * 5 * time.Minute)
		pace := 0.02 + float64(i%7)/10000
		afternoon := at.Hour() >= 13 && at.Hour() < 17
		rec := request.Record{
			V: 1, Start: request.Time{Time: at}, Model: "meta-llama/Llama-3.1-70B-Instruct", Upstream: []string{"api.alpha.example:443", "inference.eu-west.beta.example:443"}[i%2],
			Stream: true, Probe: true, RequestID: fmt.Sprintf("chatcmpl-%032x", i), Outcome: request.Throttled, Status: 429, Duration: 0.1,
		}
		if afternoon && i%2 == 0 {
			pace *= 1.6
		}
		if !afternoon || i%2 == 0 || at.Day() != 5 {
			rec.Outcome = request.OK
			rec.Status = 200
			rec.InputTokens = new(int64(256))
			rec.OutputTokens = new(int64(101))
			rec.TTFT = new(0.3)
			rec.TPOT = &pace
			rec.Decode = new(100 * pace)
			rec.Duration = 0.3 + 100*pace
		}
		harness.Check(t, json.NewEncoder(&log).Encode(rec))
	}
	file := filepath.Join(t.TempDir(), "report.html")
	output, err := exec.Command(harness.Binary(t), "report", harness.WriteFile(t, "probes.jsonl", log.String()), "--json", "--html", file).Output()
	harness.Check(t, err)
	harness.Check(t, json.Unmarshal(output, &result))
	if len(result.Episodes) != reportDays+1 {
		t.Fatalf("got %+v", result)
	}
	return "file://" + file, result
}

type reportedEpisodes struct {
	Episodes []struct {
		From     time.Time
		Examples []struct {
			RequestID string `json:"request_id"`
		}
	}
}

func TestReportPrintsWholeOnA4(t *testing.T) {
	url, result := probedForWeeks(t)
	b := openBrowser(t, url)
	printed, err := chromedp.Call(b.ctx, page.PrintToPDF, page.PrintToPDFParams{PreferCSSPageSize: new(true)})
	harness.Check(t, err)
	pdf := filepath.Join(t.TempDir(), "report.pdf")
	harness.Check(t, os.WriteFile(pdf, printed.Data, 0o644))
	boxes, err := exec.Command("pdftotext", "-bbox", pdf, "-").Output()
	harness.Check(t, err)

	// Chromium shrinks a page that is too wide, and cuts off what it still cannot fit.
	const a4Width, smallestLine = 595.0, 7.5 // points
	number := func(text string) float64 { n, _ := strconv.ParseFloat(text, 64); return n }
	if width := number(regexp.MustCompile(`<page width="([\d.]+)"`).FindStringSubmatch(string(boxes))[1]); width < a4Width-2 || width > a4Width+2 {
		t.Errorf("the page is %v points wide", width)
	}
	var text strings.Builder
	for _, word := range regexp.MustCompile(`yMin="([\d.]+)" xMax="([\d.]+)" yMax="([\d.]+)">([^<]*)`).FindAllStringSubmatch(string(boxes), -1) {
		if number(word[2]) > a4Width-20 || number(word[3])-number(word[1]) < smallestLine {
			t.Fatalf("a word is cut off or too small: %s", word[0])
		}
		text.WriteString(word[4] + " ")
	}
	want := []string{"60% slower", "24 × throttled 429", "Steadiness", "Goodput", "Tokens/s", "23:00", "Written by tokenpace"}
	want = append(want, strings.Split(b.read(`[...document.querySelector(".stacked").querySelectorAll("td + td")].map(td => td.innerText).join("|")`), "|")...)
	for _, e := range result.Episodes {
		want = append(want, e.From.Format(time.DateTime), e.Examples[0].RequestID)
	}
	for _, part := range want {
		if !strings.Contains(text.String(), part) {
			t.Errorf("the PDF lacks %q", part)
		}
	}
}

func TestReportFitsAPhone(t *testing.T) {
	url, _ := probedForWeeks(t)
	b := openBrowser(t, url)
	b.read(`document.querySelectorAll("details").forEach(d => d.open = true)`)
	for _, width := range []int64{390, 700, 1120} {
		b.do(chromedp.EmulateViewport(width, 844))
		b.want(`[...document.querySelectorAll("td, dd, p, h2, h3")].filter(e => e.getBoundingClientRect().right > e.closest(".card, body").getBoundingClientRect().right).map(e => e.innerText)`, "")
		b.want(`document.querySelector(".lead .measured").getBoundingClientRect().bottom < innerHeight`, "true")
		b.want(`[...document.querySelectorAll(".episode td.id")].filter(e => e.clientHeight > 30).length`, "0")
	}
	b.checkLooks("report-probes")
	b.checkClean(url)
}
