package sim

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
)

// Observer sees what a proxy in front of the engines would, in order of time.
type Observer interface {
	// Begin is called at Job.At.
	Begin(*Job)
	Output(*Job, request.Output)
	// End is called at Job.Last.
	End(*Job)
}

// Cluster is one engine, or several behind one address, in virtual time.
type Cluster struct {
	// Route, if set, gives the index of a request's engine. Otherwise they take turns.
	Route func(Request) int

	observer Observer
	engines  []*engine
	turn     int
}

// NewCluster returns idle engines at time 0. It needs at least one.
func NewCluster(observer Observer, engines ...Config) *Cluster {
	c := &Cluster{observer: observer}
	for i, cfg := range engines {
		c.engines = append(c.engines, newEngine(cfg, i, observer))
	}
	return c
}

// Submit advances to the request's time, which must not have passed, and starts it.
func (c *Cluster) Submit(r Request) *Job {
	c.AdvanceTo(r.At)
	r.Model = cmp.Or(r.Model, DefaultModel)
	r.Input = max(r.Input, 1)
	r.Output = max(r.Output, 1)
	j := &Job{Request: r, unfinished: 1 + len(r.Others)}
	j.Lead = j
	if c.Route != nil {
		j.Engine = c.Route(r)
	} else {
		j.Engine, c.turn = c.turn, (c.turn+1)%len(c.engines)
	}
	if !r.Hidden {
		c.observer.Begin(j)
	}
	if r.Refusal != 0 {
		j.Last = r.At
		if !r.Hidden {
			c.observer.End(j)
		}
		return j
	}
	c.engines[j.Engine].submit(j)
	for i, tokens := range r.Others {
		r.Output = tokens
		c.engines[j.Engine].submit(&Job{Request: r, Lead: j, Choice: i + 1, Engine: j.Engine})
	}
	return j
}

// Cancel frees what a job holds. The Observer may never see its end.
func (c *Cluster) Cancel(j *Job) {
	e := c.engines[j.Engine]
	for _, jobs := range []*[]*Job{&e.remote, &e.waiting, &e.running} {
		*jobs = slices.DeleteFunc(*jobs, func(other *Job) bool { return other.Lead == j })
	}
}

// AdvanceTo plays everything that happens before the given time.
func (c *Cluster) AdvanceTo(t time.Duration) {
	for e := c.next(); e.due() < t; e = c.next() {
		e.advance(t)
	}
}

func (c *Cluster) next() *engine {
	next := c.engines[0]
	for _, e := range c.engines[1:] {
		if e.due() < next.due() {
			next = e
		}
	}
	return next
}

// Run submits a workload and plays it until the last request has ended.
func (c *Cluster) Run(workload Workload) {
	for r := range workload {
		c.Submit(r)
	}
	c.AdvanceTo(never)
}

// Scrapes plays a workload to its end, and yields the Counters of each engine at
// every multiple of the interval. The slice is used again.
func (c *Cluster) Scrapes(workload Workload, every time.Duration) iter.Seq2[time.Duration, []Counters] {
	return func(yield func(time.Duration, []Counters) bool) {
		next, counters := every, make([]Counters, len(c.engines))
		scrape := func() bool {
			at := next
			next += every
			c.AdvanceTo(at)
			for i := range counters {
				counters[i] = c.Counters(i)
			}
			return yield(at, counters)
		}
		for r := range workload {
			for next <= r.At {
				if !scrape() {
					return
				}
			}
			c.Submit(r)
		}
		for c.next().due() < never && scrape() {
		}
	}
}

// Run plays a workload to its end and returns the jobs that were not hidden, in order of arrival.
func Run(workload Workload, engines ...Config) []*Job {
	var jobs Collector
	NewCluster(&jobs, engines...).Run(workload)
	return slices.Clip(jobs)
}

// Collector is an Observer that keeps every job, in order of arrival.
type Collector []*Job

func (c *Collector) Begin(j *Job)                { *c = append(*c, j) }
func (c *Collector) Output(*Job, request.Output) {}
func (c *Collector) End(*Job)                    {}
