// Package demo puts a simulated engine through good times and bad, and tells what the detector makes of them.
package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Window is the detector's window in the demo, a fifteenth of the usual.
const Window = 4 * time.Second

const (
	usualClients = 10
	rushClients  = 48
	// laterStretch lengthens the scenes after the first round, so that they show on dashboards that are scraped every 15 s.
	laterStretch = 4
	// maxLearning bounds the wait for a baseline, which takes longer on a busy machine.
	maxLearning = 75 * time.Second
)

type scene struct {
	title, story    string
	clients, hidden int
	// stamping is as in crowd.
	stamping bool
	length   time.Duration
}

func scenes() []scene {
	return []scene{
		{"Healthy", fmt.Sprintf("%d clients chat with an engine of %d slots, and the detector learns its pace at each load.",
			usualClients, slots),
			usualClients, 0, false, 30 * time.Second},
		{"Own overload", fmt.Sprintf("Now there are %d clients. The batch fills, decode slows down and a queue forms.", rushClients),
			rushClients, 0, false, 20 * time.Second},
		{"Recovery", "The extra clients leave, and the queue drains.",
			usualClients, 0, false, 25 * time.Second},
		{"Broken cache", "The load stays as it is, but one of our two tenants now puts the time at the start of its prompts.",
			usualClients, 0, true, 20 * time.Second},
		{"Recovery", "The tenant takes the time out again.",
			usualClients, 0, false, 20 * time.Second},
		{"Hidden tenant", "Our load stays as it is, but someone else now runs 10 streams on the engine that do not pass the sidecar.",
			usualClients, 10, false, 25 * time.Second},
		{"Recovery", "The hidden tenant leaves.",
			usualClients, 0, false, 20 * time.Second},
	}
}

// Show plays the scenes by the clock. The detector is told nothing of them.
type Show struct {
	Engine *sim.Server
	// ProxyURL is where Client reaches the sidecar.
	ProxyURL string
	Client   *http.Client
	// Changes and Episodes are the sidecar's, and Out gets the story.
	Changes  <-chan verdict.Change
	Episodes *episode.Log
	Out      io.Writer

	state verdict.State // the last verdict
}

// Run repeats the scenes until ctx ends.
func (s *Show) Run(ctx context.Context) {
	clients := &crowd{url: s.ProxyURL, client: s.Client}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { clients.run(ctx, rushClients) })
	start := time.Now()
	for stretch := time.Duration(1); ; stretch = laterStretch {
		for _, scene := range scenes() {
			clients.active.Store(int64(scene.clients))
			clients.stamping.Store(scene.stamping)
			s.Engine.SetHiddenStreams(scene.hidden)
			s.say(start, "\n", "Scene: "+scene.title+". "+scene.story)
			if !s.listen(ctx, start, stretch*scene.length) {
				return
			}
			for s.state == verdict.Learning && time.Since(start) < maxLearning {
				if !s.listen(ctx, start, 2*Window) {
					return
				}
			}
		}
		s.say(start, "\n",
			"That was all of it. The scenes now repeat, more slowly, until Ctrl-C. To watch a real server: tokenpace --upstream URL")
	}
}

// listen tells of each verdict for a while, and says whether ctx outlasted that.
func (s *Show) listen(ctx context.Context, start time.Time, length time.Duration) bool {
	end := time.After(length)
	for {
		select {
		case <-ctx.Done():
			return false
		case <-end:
			return true
		case change := <-s.Changes:
			s.say(start, "", tell(change))
			if episode.IsTrouble(s.state) && !episode.IsTrouble(change.State) {
				s.sumUp(start)
			}
			s.state = change.State
		}
	}
}

// sumUp tells of the episode that has just ended. It rests on more requests than its first verdict did.
func (s *Show) sumUp(start time.Time) {
	if episodes, _ := s.Episodes.List(); len(episodes) > 0 {
		s.say(start, "", "Episode: "+episodes[0].Summary)
	}
}

// tell words a verdict, and the move where there is trouble.
func tell(change verdict.Change) string {
	text := fmt.Sprintf("Verdict: %s. %s", change.State, ui.Sentence(change.Evidence))
	if episode.IsTrouble(change.State) {
		text += " " + episode.Advice(&change.Finding, episode.Traffic)
	}
	return text
}

// say prints text beside the time, wrapped to fit a small terminal.
func (s *Show) say(start time.Time, before, text string) {
	const width, margin = 80, "      "
	seconds := int(time.Since(start).Seconds())
	done, line := before, fmt.Sprintf("%2d:%02d ", seconds/60, seconds%60)
	for word := range strings.FieldsSeq(text) {
		if len(line)+len(word) >= width {
			done, line = done+line+"\n", margin
		}
		line += " " + word
	}
	_, _ = io.WriteString(s.Out, done+line+"\n")
}
