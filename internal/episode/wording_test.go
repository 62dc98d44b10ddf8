package episode

import (
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/drift"
	"github.com/tokenpace/tokenpace/internal/load"
)

func TestEvidence(t *testing.T) {
	const (
		since       = ", since 14:30 IST"
		slow        = "decode is 60% slower than this server's usual 20 ms at 8 streams" + since
		around      = "; the engine runs 7.3 more than the requests in flight here, so traffic is going around the proxy"
		unexplained = "; the load seen here does not explain it: other traffic, or "
	)
	type F = drift.Finding
	for _, c := range []struct {
		state  drift.State
		cause  drift.Cause
		source Source
		change func(*F)
		want   string
	}{
		{drift.Healthy, "", Traffic, nil, "decode takes 32 ms a token at 8 streams, where 20 ms is expected"},
		{drift.Healthy, "", Traffic, func(f *F) { f.Expected, f.Baseline, f.FromDurations = 0, 0.03, true }, "decode takes 32 ms a token, against a baseline of 30 ms (by the length of unstreamed calls)"},
		{drift.Healthy, "", Engine, func(f *F) { f.Pace = 0 }, "no pace has been measured yet"},
		{drift.Idle, "", Traffic, func(f *F) { f.IdleFor = 300 }, "no reply to judge in the last 5 min"},
		{drift.Learning, "", Traffic, func(f *F) { f.Progress = drift.Progress{Replies: 3, RepliesNeeded: 20, Seconds: 9, SecondsNeeded: 180} }, "learning the usual pace: 3 of 20 replies and 9 s of 3 min seen"},
		{drift.Learning, "", Traffic, nil, "learning the usual pace, which takes some time without a queue"},
		{drift.Contended, drift.SlowDecode, Traffic, nil, slow + unexplained + "slower hardware"},
		{drift.Contended, drift.SlowDecode, Engine, nil, slow + "; the engine's own load does not explain it: the GPU is shared, throttled or failing"},
		{drift.Contended, drift.SlowDecode, Traffic, func(f *F) { f.Partial = true }, slow + "; only part of the traffic passes here, so the cause is not known"},
		{drift.Contended, drift.BelowPromise, Probes, func(f *F) { f.Reference, f.Streams = drift.Promised, 1 }, "decode is 60% slower than the promised 20 ms at 1 stream" + since},
		{drift.Contended, drift.BelowPromise, Probes, func(f *F) { f.Reference, f.Ratio = drift.Promised, 1 }, "decode is back near the promised 20 ms at 8 streams, after being slower" + since},
		{drift.Contended, drift.SlowerThanPeers, Engine, func(f *F) { f.Reference = drift.Peers }, "decode is 60% slower than its peers' 20 ms at 8 streams" + since},
		{drift.Contended, drift.Bypass, Traffic, func(f *F) { f.Bypassing = 7.3 }, slow + around},
		{drift.Contended, drift.Bypass, Traffic, func(f *F) { f.Bypassing, f.Ratio, f.QueuedShare, f.Wait = 7.3, 1, 0.5, 2 }, "50% of requests queue for 2 s with 8 streams running" + since + around},
		{drift.Contended, drift.ForeignQueue, Traffic, func(f *F) { f.QueuedShare, f.Wait, f.Carried = 0.5, 2, 20 }, "50% of requests queue for 2 s with 8 streams running, where this server has run 20 without a queue" + since + unexplained + "less capacity than before"},
		{drift.Contended, drift.Stalled, Traffic, func(f *F) { f.Silence, f.StalledStreams = 40, 6 }, "no token has come for 40 s on 6 streams" + since + unexplained + "slower hardware"},
		{drift.Saturated, drift.OwnQueue, Traffic, func(f *F) { f.Queued = 32 }, "a queue of 32 waits behind 8 streams" + since},
		{drift.Saturated, drift.OwnQueue, Traffic, func(f *F) { f.Queued, f.InFlight, f.Unstreamed = 32, 40, 38 },
			"40 requests are in flight, more than the server runs at once; an estimated 32 wait behind 8 streams, which for unstreamed calls can be far off at first" + since},
		{drift.Saturated, drift.OwnPace, Traffic, func(f *F) { f.Pace = 0.14 }, "a load of 8 streams has pushed decode to 140 ms a token, against an objective of 100 ms" + since},
		{drift.Saturated, drift.OwnOtherModel, Traffic, func(f *F) { f.OtherModel, f.OtherStreams = "qwen", 6 }, slow + "; it came with 6 streams of qwen on the same server"},
		{drift.Failing, drift.Throttled, Traffic, func(f *F) { f.Ended, f.Failed = 10, load.Failures{Throttled: 4} }, "40% of requests fail: the server refuses them with 429" + since},
		{drift.Failing, drift.Unreachable, Traffic, func(f *F) { f.Ended, f.Failed = 3, load.Failures{Unreachable: 3} }, "every request fails: the server cannot be reached, or gives no answer" + since},
		{drift.Failing, drift.Unreachable, Engine, nil, "the engine's metrics page does not answer" + since},
	} {
		f := finding(c.state, c.cause, 1.6)
		if f.Onset, f.Since = at(0), at(90); c.change != nil {
			c.change(&f)
		}
		if got := Evidence(&f, c.source, time.FixedZone("IST", 19800)); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestTheMoveFitsTheCause(t *testing.T) {
	for _, c := range []struct {
		state     drift.State
		cause     drift.Cause
		source    Source
		want, not string
	}{
		{drift.Contended, drift.Bypass, Traffic, "through the proxy", "provider"},
		{drift.Contended, drift.SlowDecode, Traffic, "provider", "replicas"},
		{drift.Contended, drift.SlowDecode, Probes, "provider", "GPU"},
		{drift.Contended, drift.SlowDecode, Engine, "GPU", "request ids"},
		{drift.Contended, drift.ForeignQueue, Traffic, "other clients", "Add replicas"},
		{drift.Contended, drift.SlowerThanPeers, Engine, "peers", "provider"},
		{drift.Saturated, drift.OwnQueue, Traffic, "Add replicas", "provider"},
		{drift.Saturated, drift.OwnOtherModel, Traffic, "another GPU", "provider"},
		{drift.Failing, drift.Throttled, Probes, "quota", "replicas"},
		{drift.Failing, drift.Unreachable, Traffic, "is running", "replicas"},
	} {
		if got := Advice(c.state, c.cause, false, c.source); !strings.Contains(got, c.want) || strings.Contains(got, c.not) {
			t.Errorf("%s from source %d: %s", c.cause, c.source, got)
		}
	}
	if got := Advice(drift.Healthy, "", false, Traffic); got != "" {
		t.Errorf("a healthy server gets the advice %s", got)
	}
}

func TestCapacity(t *testing.T) {
	known := drift.Status{Capacity: new(48.0), Limit: drift.LimitKVMemory, Utilization: new(1.3)}
	for want, got := range map[string]string{
		"": Capacity(&drift.Status{}, 0),
		"has carried 12 streams well; its limit has not been reached":                                 Capacity(&drift.Status{Carried: new(12.2)}, 0),
		"carries 48 streams within your objectives (limited by KV memory); 130% is in use":            Capacity(&known, 0),
		"carries 48 streams within your objectives (limited by KV memory); the busiest hour used 83%": Capacity(&known, 0.83),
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
	if e.To = at(32); e.When(time.UTC) != "Mar 2, 09:00:00 to 09:00:32 UTC (32 s)" {
		t.Errorf("a short one: %s", e.When(time.UTC))
	}
}
