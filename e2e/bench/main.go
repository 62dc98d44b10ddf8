// Command bench measures what tokenpace costs in the request path. It sends
// the same load, on loopback, to a mock engine directly and through nginx,
// HAProxy, a stock httputil.ReverseProxy and tokenpace. Each round starts them
// afresh, they take short turns within it, and a figure is the median of the rounds.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

type options struct {
	targets, parts          []string
	rounds                  int
	duration                time.Duration
	streams, few, many      int
	gap                     time.Duration
	env, flags              []string
	cpuProfile, heapProfile string
	strict                  bool
}

func choice(set *flag.FlagSet, into *[]string, name string, all ...string) {
	*into = all
	set.Func(name, "comma-separated `list` out of "+strings.Join(all, ",")+" (default all)", func(list string) error {
		*into = strings.Split(list, ",")
		for _, item := range *into {
			if !slices.Contains(all, item) {
				return fmt.Errorf("%q is not one of %s", item, strings.Join(all, ", "))
			}
		}
		return nil
	})
}

func repeated(into *[]string) func(string) error {
	return func(value string) error {
		*into = append(*into, value)
		return nil
	}
}

func parse(args []string) (options, error) {
	var o options
	set := flag.NewFlagSet("bench", flag.ExitOnError)
	choice(set, &o.targets, "targets", direct, nginx, haproxy, stock, tokenpace, scraped, watched)
	choice(set, &o.parts, "parts", "overhead", "requests", "accuracy", "scale")
	set.IntVar(&o.rounds, "rounds", 7, "times that the targets are started afresh")
	set.DurationVar(&o.duration, "duration", 2*time.Second, "measured time of one target in one round")
	set.IntVar(&o.streams, "streams", 256, "open streams in the overhead part")
	set.DurationVar(&o.gap, "gap", 20*time.Millisecond, "time between the events of one of those streams")
	set.IntVar(&o.few, "scale.few", 500, "the smaller number of streams in the scale part")
	set.IntVar(&o.many, "scale.many", 5000, "the larger number of streams in the scale part")
	set.Func("env", "`NAME=value` for tokenpace's environment; may be repeated", repeated(&o.env))
	set.Func("flag", "`--name=value` for tokenpace; may be repeated", repeated(&o.flags))
	set.StringVar(&o.cpuProfile, "cpuprofile", "",
		"write tokenpace's CPU profile to `file`: under the requests part's load if that part comes first, else under the overhead part's")
	set.StringVar(&o.heapProfile, "heapprofile", "", "write its heap profile under that load to `file`")
	set.BoolVar(&o.strict, "strict", false, "exit with 1 if a bar is missed")
	_ = set.Parse(args) // exits on an error
	switch {
	case set.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", set.Arg(0))
	case min(o.rounds, o.streams, o.few, o.many) < 1:
		return o, errors.New("-rounds, -streams, -scale.few and -scale.many must be at least 1")
	case o.gap <= 0 || o.duration < 2*o.gap:
		return o, errors.New("-gap must be above 0, and -duration at least twice as long")
	}
	return o, nil
}

func main() {
	if len(os.Args) == 4 && os.Args[1] == stockCommand {
		exit(1, serveStock(os.Args[2], os.Args[3]))
	}
	o, err := parse(os.Args[1:])
	if err != nil {
		exit(2, err)
	}
	out := &report{to: os.Stdout}
	out.machine(o)
	parts := map[string]func(options, *report){"overhead": overhead, "requests": shortRequests, "accuracy": accuracy, "scale": scale}
	for _, part := range o.parts {
		parts[part](o, out)
	}
	if o.cpuProfile != "" || o.heapProfile != "" {
		must(func(t harness.T) { profile(t, o) })
	}
	if !out.summary() && o.strict {
		os.Exit(1)
	}
}

// must runs one turn, and ends the benchmark if it fails.
func must(turn func(harness.T)) {
	if !harness.Standalone(turn) {
		os.Exit(1)
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(code)
}
