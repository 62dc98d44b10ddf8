package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// inRounds gives each row a turn in each round. The order rotates, so that no row always follows the same one.
func inRounds(o options, rows []string, turn func(t harness.T, row string) figures) results {
	all := results{}
	for round := range o.rounds {
		for i := range rows {
			row := rows[(i+round)%len(rows)]
			must(func(t harness.T) { all[row] = append(all[row], turn(t, row)) })
		}
	}
	return all
}

func overhead(o options, out *report) {
	rows := o.targets
	if !slices.Contains(rows, direct) {
		rows = append([]string{direct}, rows...) // added delays are counted from it
	}
	all := inRounds(o, rows, func(t harness.T, name string) figures {
		l := startLoad(t, o, name, o.streams)
		l.open(o.gap)
		f := l.measure(o.duration)
		if l.sidecar != nil {
			f[allocsPerEvent] = l.allocations(o.duration)
		}
		waits := l.firstTokens(500)
		f[firstP50], f[firstP99] = harness.Quantile(waits, .5), harness.Quantile(waits, .99)
		f[lostStreams] = l.finish()
		return f
	})
	all.subtract(direct, delayP50, delayP99, firstP50, firstP99)

	out.heading("Overhead: %d streams of %d-byte events every %v. A proxy's delays are what it adds to direct's.", o.streams, eventSize, o.gap)
	out.table(all, rows, cpuPerEvent, delayP50, delayP99, firstP50, firstP99, memoryPerStream, memoryIdle, memoryLoaded, eventRate, otherLoad, lostStreams)
	out.bar("CPU per event over the stock proxy's", all.ratio(cpuPerEvent, tokenpace, stock), 1)
	out.bar("added delay at p50 over nginx's", all.ratio(delayP50, tokenpace, nginx), 1.2)
	out.bar("KiB a stream", all.figure(tokenpace, memoryPerStream), 64)
	out.bar("MiB idle", all.figure(tokenpace, memoryIdle), 30)
	// Work done once a second allocates a little, however many events pass.
	out.bar("allocations per event", all.figure(tokenpace, allocsPerEvent), 0.02)
}

func accuracy(o options, out *report) {
	const streams, tokens, gap = 16, 200, 1400 * time.Microsecond
	if !slices.Contains(o.targets, tokenpace) {
		return
	}
	all := inRounds(o, []string{tokenpace}, func(t harness.T, name string) figures {
		l := startLoad(t, o, name, streams)
		var running sync.WaitGroup
		for range streams {
			running.Add(1)
			l.client(func(c *connection) (err error) {
				for start := time.Now(); err == nil && time.Since(start) < o.duration; {
					err = c.chat(l.engine.plan(tokens, gap, 0), func(_, _ time.Duration) {})
				}
				return err
			}, running.Done)
		}
		running.Wait()
		lost := l.finish()

		var errs []float64
		records := l.sidecar.Records(int(l.engine.nextID.Load()))[warmUps:]
		for _, r := range records {
			planned, ok := l.engine.streams.Load(r.RequestID)
			if !ok {
				t.Fatalf("the log has the unknown request_id %q", r.RequestID)
			}
			if r.TPOT != nil {
				errs = append(errs, 100*math.Abs(*r.TPOT/planned.(*stream).tpot()-1))
			}
		}
		if len(errs) == 0 {
			t.Fatalf("none of %d requests has a TPOT", len(records))
		}
		return figures{
			errorP50: harness.Quantile(errs, .5), errorP99: harness.Quantile(errs, .99), lostStreams: lost,
			requests: float64(len(records)), withoutTPOT: float64(len(records) - len(errs)),
		}
	})
	out.heading("Accuracy: %d streams of %d tokens, one every %v. Each request's TPOT against the engine's own send times.", streams, tokens, gap)
	out.table(all, []string{tokenpace}, errorP50, errorP99, requests, withoutTPOT, lostStreams)
	out.bar("median TPOT error, %", all.figure(tokenpace, errorP50), 1)
}

func scale(o options, out *report) {
	type setting struct {
		name    string
		streams int
	}
	label := func(name string, streams int) string { return fmt.Sprintf("%s, %d", name, streams) }
	var rows []string
	settings := map[string]setting{}
	for _, name := range o.targets {
		for _, streams := range []int{o.few, o.many} {
			if name != direct {
				rows = append(rows, label(name, streams))
				settings[label(name, streams)] = setting{name, streams}
			}
		}
	}
	all := inRounds(o, rows, func(t harness.T, row string) figures {
		s := settings[row]
		l := startLoad(t, o, s.name, s.streams)
		l.open(o.gap * time.Duration(s.streams) / time.Duration(o.streams))
		f := l.measure(o.duration)
		f[lostStreams] = l.finish()
		return f
	})
	out.heading("Scale: %d against %d streams, at the same number of events a second.", o.few, o.many)
	out.table(all, rows, cpuPerEvent, memoryPerStream, memoryLoaded, eventRate, otherLoad, lostStreams)
	few, many := label(tokenpace, o.few), label(tokenpace, o.many)
	out.bar(fmt.Sprintf("streams lost of %d", o.many), all.figure(many, lostStreams), 0)
	out.bar(fmt.Sprintf("CPU per event at %d over that at %d", o.many, o.few), all.ratio(cpuPerEvent, many, few), 1)
	out.bar(fmt.Sprintf("memory a stream at %d over that at %d", o.many, o.few), all.ratio(memoryPerStream, many, few), 1)
}

// profile has a turn of its own, because profiling disturbs the figures.
func profile(t harness.T, o options) {
	if o.heapProfile != "" {
		o.env = append([]string{"GODEBUG=memprofilerate=512"}, o.env...) // the default samples too few of a stream's objects
	}
	l := startLoad(t, o, tokenpace, o.streams)
	l.open(o.gap)
	save := func(file, page string) {
		if file != "" {
			harness.Check(t, os.WriteFile(file, harness.Get(t, l.sidecar.WebURL+"/debug/pprof/"+page), 0o644))
			t.Logf("wrote %s", file)
		}
	}
	save(o.cpuProfile, fmt.Sprintf("profile?seconds=%.0f", math.Ceil(o.duration.Seconds()*float64(o.rounds))))
	save(o.heapProfile, "heap?gc=1")
	l.finish()
}
