package main

import (
	"io"
	"strings"
	"testing"
)

func TestBarsCompareWithinRounds(t *testing.T) {
	all := results{
		direct:    {{delayP50: 10}, {delayP50: 100}, {delayP50: 10}},
		nginx:     {{delayP50: 30}, {delayP50: 300}, {delayP50: 50}},
		tokenpace: {{delayP50: 40, lostStreams: 0}, {delayP50: 320, lostStreams: 2}, {delayP50: 54, lostStreams: 0}},
	}
	all.subtract(direct, delayP50)
	var text strings.Builder
	out := report{to: &text}
	out.ratioBar("delay", all.ratios(delayP50, tokenpace, nginx), 1.2)
	out.ratioBar("CPU", all.ratios(cpuPerEvent, tokenpace, stock), 1)
	if out.missed {
		t.Error("a bar that was met or not run counts as missed")
	}
	out.bar("lost", all.figure(tokenpace, lostStreams), 0)
	if out.summary() {
		t.Error("streams lost in one round went unnoticed")
	}
	want := "met      delay: 1.1 (at most 1.2); the middle half of the rounds gave 1.1–1.5\nnot run  CPU: - (at most 1)\nMISSED   lost: 2 (at most 0)\n"
	if !strings.HasSuffix(text.String(), want) {
		t.Errorf("got\n%swant\n%s", &text, want)
	}
}

func TestADelayMayMeetEitherBar(t *testing.T) {
	for _, c := range []struct {
		ours, stock float64
		met         bool
	}{{1900, 500, true}, {3000, 2500, true}, {3000, 2000, false}} {
		out := report{to: io.Discard}
		out.delayBar("delay", results{tokenpace: {{delayP99: c.ours}}, stock: {{delayP99: c.stock}}}, tokenpace)
		if out.missed == c.met {
			t.Errorf("%+v: %v", c, out.bars)
		}
	}
}

func TestEventsHaveTheStatedMeanSize(t *testing.T) {
	events, total := outputEvents(new(engine).plan(1, 0, 0).id), 0
	for _, event := range events {
		total += len(event)
	}
	if total != eventSize*len(events) {
		t.Errorf("%d events hold %d bytes, want %d each", len(events), total, eventSize)
	}
}
