package episode_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// chats is the log of eight clients, each of which asks again soon after its reply, on a server of 20 ms a token times slowdown.
func chats(start time.Time, length time.Duration, slowdown func(time.Time) float64) (log []*request.Record) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 8 {
		for now := start; now.Sub(start) < length; {
			now = now.Add(request.Span(random.Float64()))
			tokens, decode := 50+random.Int64N(150), 0.0
			for range tokens - 1 {
				decode += 0.02 * (0.9 + 0.2*random.Float64()) * slowdown(now.Add(request.Span(decode)))
			}
			log = append(log, &request.Record{
				Start: request.Time{Time: now}, Model: "m", Operation: request.Chat, Stream: true, Status: 200, Outcome: request.OK,
				InputTokens: new(int64(500)), OutputTokens: &tokens, OutputEvents: tokens, TokenSource: request.TokensFromUsage,
				TTFT: new(0.1), Decode: &decode, TPOT: new(decode / float64(tokens-1)), Duration: 0.1 + decode,
			})
			now = log[len(log)-1].End()
		}
	}
	slices.SortFunc(log, func(a, b *request.Record) int { return a.Start.Compare(b.Start.Time) })
	return log
}

func TestEpisodesOfTheRealDetectorMatchWhatWasDoneToTheServer(t *testing.T) {
	start := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	from := start.Add(15 * time.Minute)
	for _, c := range []struct {
		length        time.Duration
		typical, peak float64
	}{{2 * time.Minute, 1.6, 1.6}, {5 * time.Minute, 1.3, 1.3}, {3 * time.Minute, 4, 4}, {20 * time.Minute, 1.5, 4}} {
		t.Run(c.length.String(), func(t *testing.T) {
			to := from.Add(c.length)
			var episodes []episode.Episode
			tracker := episode.Tracker{OnEnd: func(e episode.Episode) { episodes = append(episodes, e) }}
			r := requestlog.NewReplayer(verdict.NewPipeline(verdict.DefaultPipelineConfig()))
			r.OnRecord = tracker.AddRecord
			r.OnChange = func(change verdict.Change) { tracker.Observe(change.Time, &change.Finding) }
			r.OnTroubles = func(now time.Time, findings []verdict.Finding) {
				for i := range findings {
					tracker.Observe(now, &findings[i])
				}
			}
			within := 0.0
			for _, rec := range chats(start, 20*time.Minute+c.length, func(now time.Time) float64 {
				switch since := now.Sub(from); {
				case since < 0 || since >= c.length:
					return 1
				case since > 5*time.Minute && since < 7*time.Minute:
					return c.peak
				}
				return c.typical
			}) {
				if rec.End().After(from) && rec.Start.Before(to) {
					within++
				}
				r.Add(rec)
			}
			r.Finish()
			if len(episodes) != 1 {
				t.Fatalf("got %+v", episodes)
			}
			e := episodes[0]
			off := func(got, want float64) float64 { return math.Abs(got/want - 1) }
			t.Logf("starts %v and ends %v late; typical %.2f, peak %.2f; %d of %v requests", e.From.Sub(from), e.To.Sub(to), e.SlowdownRatio, e.PeakRatio, e.Requests, within)
			if e.From.Sub(from).Abs() > 20*time.Second || e.To.Sub(to).Abs() > 20*time.Second ||
				off(e.SlowdownRatio, c.typical) > 0.05 || off(e.PeakRatio, c.peak) > 0.05 || off(float64(e.Requests), within) > 0.2 {
				t.Errorf("got %+v", e)
			}
		})
	}
}
