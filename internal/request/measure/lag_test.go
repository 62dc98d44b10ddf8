package measure

import (
	"strings"
	"testing"
)

func TestAPauseCostsOnlyWhatIsInsideIt(t *testing.T) {
	// Ten events come 10 ms apart, the next ten are read in one go at 210 ms, and twenty follow.
	around := func(event string, holdUp read, tokens int) script {
		holdUp.data = strings.Repeat(event, 10)
		return script{reads: join(every(10, 10, 10, same(event)), []read{holdUp}, every(210, 10, 20, same(event)), at(400, finish("length")+usage(tokens, 0)))}
	}
	paused, blocked := read{ms: 200, late: true}, read{ms: 110, blocked: 90}
	large := delta(`"content":"a","logprobs":"` + strings.Repeat("x", 2000) + `"`)
	for name, c := range map[string]struct {
		script
		tpot any
	}{
		"a token in each event":                   {around(word(), paused, 40), .01},
		"events as large as a backlog":            {around(large, paused, 40), .01},
		"several tokens in each":                  {around(words(2), paused, 80), .005},
		"a client that may have held the server":  {around(words(2), blocked, 80), nil},
		"a pause that lasts until the last token": {script{reads: append(every(10, 10, 10, same(word())), read{ms: 900, data: word() + done, late: true})}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			rec, _, _ := c.play()
			expect(t, rec, fields{"timing_disturbed": true, "tpot_seconds": c.tpot, "ttft_seconds": .01, "max_gap_seconds": .01})
		})
	}
}

func TestAStallRightAfterAPauseIsSeen(t *testing.T) {
	m := script{}.meter(&heard{})
	pass(m, []byte(word()), clock(10))
	m.Read([]byte(word()), Timing{Arrived: clock(2000), Written: clock(2000), Late: true})
	if m.Stalled(clock(2999)) || !m.Stalled(clock(3000)) {
		t.Error("the silence counts from the end of the pause")
	}
	rec, _, _ := script{reads: []read{{ms: 10, data: word()}, {ms: 2000, data: word(), late: true}, {ms: 5000, data: word() + done}}}.play()
	expect(t, rec, fields{"stalls": 1, "stall_seconds": 3})
}
