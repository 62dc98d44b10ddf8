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

// streaming lets the load's streams run for as long as work does.
func (l *load) streaming(gap time.Duration, work func()) {
	l.engine.resume()
	time.Sleep(gap)
	work()
	l.engine.pause()
	time.Sleep(gap)
}

func overheadRound(o options, loads []*load) (all []figures) {
	const firstTokenTurns, firstTokensInTurn = 5, 200
	for _, l := range loads {
		if l.name == watched {
			l.growSeries()
		}
		l.open(o.gap)
		l.engine.pause()
	}
	inTurns(loads, turnsIn(o.duration), func(l *load, turn int) {
		l.streaming(o.gap, func() { l.clocked(func() { l.watchSlice(turn) }) })
	})
	for _, l := range loads {
		all = append(all, l.streamFigures())
	}
	waits := map[*load][]float64{}
	inTurns(loads, firstTokenTurns, func(l *load, _ int) {
		if !isRead(l.name) {
			l.streaming(o.gap, func() { waits[l] = append(waits[l], l.firstTokens(firstTokensInTurn)...) })
		}
	})
	for i, l := range loads {
		f := all[i]
		if isRead(l.name) {
			f[series] = float64(l.countSeries())
			delete(f, memoryPerStream) // it would hold the series
		} else {
			f[firstP50], f[firstP99] = harness.Quantile(waits[l], .5), harness.Quantile(waits[l], .99)
		}
		if l.name == tokenpace {
			l.streaming(o.gap, func() { f[allocsPerEvent] = l.allocations(time.Second) })
		}
		f[lostStreams] = l.finish()
	}
	return all
}

func overhead(o options, out *report) {
	rows := o.targets
	if !slices.Contains(rows, direct) {
		rows = append([]string{direct}, rows...) // added delays are counted from it
	}
	all := sideBySide(o, rows, o.streams, func(loads []*load) []figures { return overheadRound(o, loads) })
	all.subtract(direct, delayP50, delayP99, firstP50, firstP99)

	out.heading("Overhead: %d streams of %d-byte events every %v. A proxy's delays are what it adds to direct's.",
		o.streams, eventSize, o.gap)
	out.table(all, rows, cpuPerEvent, delayP50, delayP99, firstP50, firstP99, memoryPerStream,
		memoryIdle, memoryLoaded, eventRate, series, otherLoad, lostStreams)
	out.ratioBar("CPU per event over the stock proxy's", all.ratios(cpuPerEvent, tokenpace, stock), 1.15)
	out.ratioBar("added delay at p50 over nginx's", all.ratios(delayP50, tokenpace, nginx), 1.2)
	out.delayBar("an event's added delay at p99, µs", all, tokenpace)
	out.delayBar("the same while scraped each second", all, scraped)
	out.ratioBar("the first token's added delay at p99 over the stock proxy's", all.ratios(firstP99, tokenpace, stock), 1.5)
	out.bar("KiB a stream", all.figure(tokenpace, memoryPerStream), 56)
	out.bar("MiB idle", all.figure(tokenpace, memoryIdle), 30)
	// Work done once a second allocates a little, however many events pass.
	out.bar("allocations per event", all.figure(tokenpace, allocsPerEvent), 0.02)
}

func shortRequests(o options, out *report) {
	rows := slices.DeleteFunc(slices.Clone(o.targets), isRead)
	all := sideBySide(o, rows, requestClients, func(loads []*load) (all []figures) {
		inTurns(loads, 1, func(l *load, _ int) { l.requests(slice) }) // to warm up
		inTurns(loads, turnsIn(o.duration/2), func(l *load, _ int) { l.clocked(func() { l.requests(slice) }) })
		for _, l := range loads {
			all = append(all, l.requestFigures())
		}
		return all
	})
	out.heading("Requests: %d clients, each with a short unstreamed request every %v.", requestClients, requestEvery)
	out.table(all, rows, cpuPerRequest, requestP50, requestP99, requests, otherLoad)
	out.ratioBar("CPU per short request over the stock proxy's", all.ratios(cpuPerRequest, tokenpace, stock), 1.5)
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
	out.heading("Accuracy: %d streams of %d tokens, one every %v. Each request's TPOT against the engine's own send times.",
		streams, tokens, gap)
	out.table(all, []string{tokenpace}, errorP50, errorP99, requests, withoutTPOT, lostStreams)
	out.bar("median TPOT error, %", all.figure(tokenpace, errorP50), 1)
}

func scale(o options, out *report) {
	if !slices.Contains(o.targets, tokenpace) {
		return
	}
	few := fmt.Sprint(o.few, " streams")
	many := fmt.Sprint(o.many, " streams")
	rows := []string{few, many}
	streams := map[string]int{few: o.few, many: o.many}
	all := inRounds(o, rows, func(t harness.T, row string) figures {
		l := startLoad(t, o, tokenpace, streams[row])
		l.open(o.gap * time.Duration(streams[row]) / time.Duration(o.streams))
		l.clocked(func() { time.Sleep(o.duration) })
		f := l.streamFigures()
		f[lostStreams] = l.finish()
		return f
	})
	out.heading("Scale: tokenpace with %d against %d streams, at the same number of events a second.", o.few, o.many)
	out.table(all, rows, cpuPerEvent, memoryPerStream, memoryLoaded, eventRate, otherLoad, lostStreams)
	out.bar(fmt.Sprintf("streams lost of %d", o.many), all.figure(many, lostStreams), 0)
	out.ratioBar(fmt.Sprintf("CPU per event at %d over that at %d", o.many, o.few), all.ratios(cpuPerEvent, many, few), 1)
	out.ratioBar(fmt.Sprintf("memory a stream at %d over that at %d", o.many, o.few), all.ratios(memoryPerStream, many, few), 1)
}

// profile has a turn of its own, because profiling disturbs the figures.
func profile(t harness.T, o options) {
	if o.heapProfile != "" {
		o.env = append([]string{"GODEBUG=memprofilerate=512"}, o.env...) // the default samples too few of a stream's objects
	}
	l := startLoad(t, o, tokenpace, o.streams)
	profiled := o.duration * time.Duration(o.rounds)
	if o.parts[0] == "requests" {
		l.clients.Go(func() { l.requests(profiled) })
	} else {
		l.open(o.gap)
	}
	save := func(file, page string) {
		if file != "" {
			harness.Check(t, os.WriteFile(file, harness.Get(t, l.sidecar.WebURL+"/debug/pprof/"+page), 0o644))
			t.Logf("wrote %s", file)
		}
	}
	save(o.cpuProfile, fmt.Sprintf("profile?seconds=%.0f", math.Ceil(profiled.Seconds())))
	save(o.heapProfile, "heap?gc=1")
	l.finish()
}
