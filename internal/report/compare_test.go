package report

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/sim"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// anHourOf gives a request each 10 s, at about a pace, to a sidecar's own server.
func anHourOf(from time.Duration, pace float64, change func(*request.Record)) (records []*request.Record) {
	random := rand.New(rand.NewPCG(uint64(from), math.Float64bits(pace)))
	for offset := from; offset < from+time.Hour; offset += 10 * time.Second {
		rec := stream(offset, 0.3, pace*math.Exp(random.NormFloat64()/20))
		rec.Upstream = "127.0.0.1:8481"
		change(rec)
		records = append(records, rec)
	}
	return records
}

func splitBy(by string) Options {
	options := defaults()
	options.By = by
	return options
}

func TestReplicasBehindOneAddressAreToldApart(t *testing.T) {
	var records []*request.Record
	for instance, pace := range map[string]float64{"pod-a": 0.030, "pod-b": 0.046, "pod-c": 0.031} {
		records = append(records, anHourOf(0, pace, func(rec *request.Record) { rec.Instance = instance })...)
	}
	r := build(t, defaults(), records...)
	if len(r.Groups) != 3 || r.Groups[1].Instance != "pod-b" || math.Abs(r.Groups[1].TPOT.P50-0.046) > 0.001 {
		t.Fatalf("got %v", r.Groups)
	}
	wantAll(t, r.Findings[0].Text, "with instance pod-b, against pod-c")
	if merged := build(t, splitBy(ByUpstream), records...).Groups; len(merged) != 1 {
		t.Errorf("got %v", merged)
	}
	for _, rec := range records {
		rec.Upstream = "api.example:443"
	}
	if oneServer := build(t, defaults(), records...).Groups; len(oneServer) != 1 {
		t.Errorf("got %v", oneServer)
	}
}

func TestBeforeAndAfterAnUpgrade(t *testing.T) {
	upgrade := func(by string, after float64) *Report {
		return build(t, splitBy(by), append(
			anHourOf(0, 0.033, func(rec *request.Record) { rec.BaselineID = "v9" }),
			anHourOf(time.Hour, after, func(rec *request.Record) { rec.BaselineID = "v10" })...)...)
	}
	r := upgrade(ByBaselineID, 0.046)
	if len(r.Comparisons) != 1 || len(r.Episodes) != 0 || r.Groups[0].BaselineID != "v9" || r.Groups[0].Coverage.Gaps != 0 {
		t.Fatalf("got %+v", r)
	}
	c := r.Comparisons[0]
	if in := c.TPOT.Interval; c.Reference.BaselineID != "v9" || in[0] < 0.011 || in[0] > 0.013 || in[1] < 0.013 || in[1] > 0.015 {
		t.Errorf("got %+v against %v: %v", c.TPOT, c.Reference, in)
	}
	for _, output := range []string{textOf(t, r), htmlOf(t, r)} {
		wantAll(t, output, "with baseline_id v10", "Compared by baseline_id", c.contrasts()[0].interval())
	}
	wantAll(t, textOf(t, upgrade(ByBaselineID, 0.033)), "decode is about the same")
	wantAll(t, textOf(t, upgrade("", 0.046)), "--by baseline_id compares them")
}

// keptLog keeps the records of a simulated engine.
type keptLog struct {
	simulatedLog
	records *[]*request.Record
}

func (l keptLog) End(job *sim.Job) { *l.records = append(*l.records, job.Record()) }

func TestWhoMadeTheLoadAndWhoWasHurt(t *testing.T) {
	const slots = 16
	var records []*request.Record
	rate := sim.During(20*time.Minute, 25*time.Minute, 3, 0.5)
	load := sim.Load{Trace: sim.Synthetic(sim.Conversation), Rate: rate, To: 45 * time.Minute}
	sim.NewCluster(keptLog{records: &records}, sim.Config{Steps: sim.H100(), Slots: slots, Coarse: true}).Run(load.Requests)
	for i, rec := range records {
		rec.Labels = map[string]string{"tenant": "chat"}
		if rate(rec.Start.Sub(sim.Epoch())) > 1 && i%6 > 0 {
			rec.Labels["tenant"] = "batch"
		}
	}
	r := build(t, splitBy("tenant"), records...)
	if len(r.Episodes) != 1 || r.Episodes[0].State != verdict.Saturated {
		t.Fatalf("got %+v", r.Episodes)
	}
	if shares := r.Episodes[0].Labels; len(shares) != 2 || shares[0].Label != "batch" || shares[0].Share < 0.7 || shares[1].Hurt < shares[1].Requests/2 {
		t.Errorf("got %+v", shares)
	}
	for _, output := range []string{textOf(t, r), htmlOf(t, r)} {
		wantAll(t, output, "tenant batch made", "Hurt: batch (", "chat (", "Load by tenant")
	}
	s := r.Servers[0]
	if math.Abs(request.Value(s.Capacity)/slots-1) > 0.15 || s.Limit != verdict.LimitSlots || request.Value(s.Utilization) <= 0 {
		t.Errorf("got %+v", s)
	}
	wantAll(t, textOf(t, r), "streams within the objectives (limited by slots); the busiest hour used")
}

func TestBusiestHour(t *testing.T) {
	var b busiestHour
	b.add(at(0), at(10*time.Minute), 6)
	if b.load() != 6 {
		t.Errorf("less than an hour reads %v", b.load())
	}
	b.add(at(45*time.Minute), at(110*time.Minute), 12)
	if b.load() != 10 {
		t.Errorf("got %v", b.load())
	}
}

func TestOptionsThatLeaveNothingSayWhatThereIs(t *testing.T) {
	late := defaults()
	late.Since = at(day)
	for want, options := range map[string]Options{
		"the logs run from 2026-03-02 09:00:00 to": late,
		"one of team":          splitBy("tenant"),
		"--baseline.id is set": splitBy(ByBaselineID),
	} {
		_, err := Build(t.Context(), requestlog.Source{Paths: []string{"../requestlog/testdata/format1.jsonl"}}, options)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
