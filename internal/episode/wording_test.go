package episode

import (
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

func TestEvidence(t *testing.T) {
	const (
		since       = ", since 14:30 IST"
		slow        = "decode is 60% slower than this server's usual 20 ms at 8 streams" + since
		around      = "; the engine runs 7.3 more than the requests in flight here, so traffic is going around the proxy"
		unexplained = "; the load seen here does not explain it: other traffic, or "
	)
	type F = verdict.Finding
	for _, c := range []struct {
		state  verdict.State
		cause  verdict.Cause
		source Source
		change func(*F)
		want   string
	}{
		{verdict.Healthy, "", Traffic, nil, "decode takes 32 ms a token at 8 streams, where 20 ms is expected"},
		{verdict.Healthy, "", Traffic, func(f *F) { f.Expected, f.Baseline, f.FromDurations = 0, 0.03, true }, "decode takes 32 ms a token, against a baseline of 30 ms (by the length of unstreamed calls)"},
		{verdict.Healthy, "", Engine, func(f *F) { f.Pace = 0 }, "no pace has been measured yet"},
		{verdict.Idle, "", Traffic, func(f *F) { f.IdleFor = 300 }, "no reply to judge in the last 5 min"},
		{verdict.Learning, "", Traffic, func(f *F) {
			f.Progress = verdict.Progress{Replies: 3, RepliesNeeded: 20, Seconds: 9, SecondsNeeded: 180}
		}, "learning the usual pace: 3 of 20 replies and 9 s of 3 min seen"},
		{verdict.Learning, "", Traffic, nil, "learning the usual pace, which takes some time without a queue"},
		{verdict.Contended, verdict.SlowDecode, Traffic, nil, slow + unexplained + "slower hardware"},
		{verdict.Contended, verdict.SlowDecode, Engine, nil, slow + "; the engine's own load does not explain it: the GPU is shared, throttled or failing"},
		{verdict.Contended, verdict.SlowDecode, Traffic, func(f *F) { f.Partial = true }, slow + "; only part of the traffic passes here, so the cause is not known"},
		{verdict.Contended, verdict.BelowPromise, Probes, func(f *F) { f.Reference, f.Streams = verdict.Promised, 1 }, "decode is 60% slower than the promised 20 ms at 1 stream" + since},
		{verdict.Contended, verdict.BelowPromise, Probes, func(f *F) { f.Reference, f.Ratio = verdict.Promised, 1 }, "decode is back near the promised 20 ms at 8 streams, after being slower" + since},
		{verdict.Contended, verdict.SlowerThanPeers, Engine, func(f *F) { f.Reference = verdict.Peers }, "decode is 60% slower than its peers' 20 ms at 8 streams" + since},
		{verdict.Contended, verdict.Bypass, Traffic, func(f *F) { f.Bypassing = 7.3 }, slow + around},
		{verdict.Contended, verdict.Bypass, Traffic, func(f *F) { f.Bypassing, f.Ratio, f.QueuedShare, f.Wait = 7.3, 1, 0.5, 2 }, "50% of requests queue for 2 s with 8 streams running" + since + around},
		{verdict.Contended, verdict.ForeignQueue, Traffic, func(f *F) { f.QueuedShare, f.Wait, f.Carried = 0.5, 2, 20 }, "50% of requests queue for 2 s with 8 streams running, where this server has run 20 without a queue" + since + unexplained + "less capacity than before"},
		{verdict.Contended, verdict.Stalled, Traffic, func(f *F) { f.Silence, f.StalledStreams = 40, 6 }, "nothing has come out for 40 s, with 6 requests waiting" + since},
		{verdict.Saturated, verdict.OwnQueue, Traffic, func(f *F) { f.Queued = 32 }, "a queue of 32 waits behind 8 streams" + since},
		{verdict.Saturated, verdict.OwnQueue, Traffic, func(f *F) { f.Queued, f.InFlight, f.Unstreamed = 32, 40, 38 },
			"40 requests are in flight, more than the server runs at once; an estimated 32 wait behind 8 streams, which for unstreamed calls can be far off at first" + since},
		{verdict.Saturated, verdict.OwnPace, Traffic, func(f *F) { f.Pace = 0.14 }, "a load of 8 streams has pushed decode to 140 ms a token, against an objective of 100 ms" + since},
		{verdict.Saturated, verdict.OwnOtherModel, Traffic, func(f *F) { f.OtherModel, f.OtherStreams = "qwen", 6 }, slow + "; it came with 6 streams of qwen on the same server"},
		{verdict.Failing, verdict.Throttled, Traffic, func(f *F) { f.Ended, f.Failed = 10, load.Failures{Throttled: 4} }, "40% of requests fail: the server refuses them as too many" + since},
		{verdict.Failing, verdict.Unreachable, Traffic, func(f *F) { f.Ended, f.Failed = 3, load.Failures{Unreachable: 3} }, "every request fails: the server cannot be reached, or gives no answer" + since},
		{verdict.Failing, verdict.Unreachable, Engine, nil, "the engine's metrics page does not answer" + since},
	} {
		f := finding(c.state, c.cause, 1.6)
		f.Onset, f.Since = at(0), at(90)
		if c.change != nil {
			c.change(&f)
		}
		if got := Evidence(&f, c.source, time.FixedZone("IST", 19800)); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestTheMoveFitsTheCause(t *testing.T) {
	for _, c := range []struct {
		state     verdict.State
		cause     verdict.Cause
		source    Source
		want, not string
	}{
		{verdict.Contended, verdict.Bypass, Traffic, "through the proxy", "provider"},
		{verdict.Contended, verdict.SlowDecode, Traffic, "provider", "replicas"},
		{verdict.Contended, verdict.SlowDecode, Probes, "provider", "GPU"},
		{verdict.Contended, verdict.SlowDecode, Engine, "GPU", "request ids"},
		{verdict.Contended, verdict.ForeignQueue, Traffic, "other clients", "Add replicas"},
		{verdict.Contended, verdict.SlowerThanPeers, Engine, "peers", "provider"},
		{verdict.Saturated, verdict.OwnQueue, Traffic, "Add replicas", "provider"},
		{verdict.Saturated, verdict.OwnOtherModel, Traffic, "another GPU", "provider"},
		{verdict.Failing, verdict.Throttled, Probes, "quota", "replicas"},
		{verdict.Failing, verdict.Unreachable, Traffic, "is running", "replicas"},
	} {
		if got := Advice(&verdict.Finding{State: c.state, Cause: c.cause}, c.source); !strings.Contains(got, c.want) || strings.Contains(got, c.not) {
			t.Errorf("%s from source %d: %s", c.cause, c.source, got)
		}
	}
	if got := Advice(&verdict.Finding{State: verdict.Healthy}, Traffic); got != "" {
		t.Errorf("a healthy server gets the advice %s", got)
	}
}

func TestCapacity(t *testing.T) {
	known := verdict.Status{Capacity: new(48.0), Limit: verdict.LimitKVMemory, Utilization: new(1.3)}
	for want, got := range map[string]string{
		"": Capacity(&verdict.Status{}, 0),
		"has carried 12 streams well; its limit is not known":                                        Capacity(&verdict.Status{Carried: new(12.2)}, 0),
		"carries 48 streams within the objectives (limited by KV memory); 130% is in use":            Capacity(&known, 0),
		"carries 48 streams within the objectives (limited by KV memory); the busiest hour used 83%": Capacity(&known, 0.83),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhenNamesBothDaysInTheReadersZone(t *testing.T) {
	e := Episode{From: at(0), To: at(4 * 3600)}
	if got := e.When(time.FixedZone("HST", -10*3600)); got != "Mar 1, 23:00 to Mar 2, 03:00 HST (4 h)" {
		t.Errorf("got %s", got)
	}
	e.To = at(32)
	if e.When(time.UTC) != "Mar 2, 09:00:00 to 09:00:32 UTC (32 s)" {
		t.Errorf("a short one: %s", e.When(time.UTC))
	}
}
