package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/tokenpace/tokenpace/internal/report"
	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/stat"
	"github.com/tokenpace/tokenpace/internal/ui"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

type estimateCommand struct {
	TTFT            *time.Duration `placeholder:"DURATION" help:"Time to first token; 0 if not given."`
	TPOT            *time.Duration `placeholder:"DURATION" xor:"pace" help:"Time per output token."`
	TokensPerSecond *float64       `placeholder:"N" xor:"pace" help:"Output speed, in place of --tpot."`
	Tokens          *int64         `placeholder:"N" help:"Output tokens of one reply."`
	Steps           int64          `default:"1" help:"Replies one after another, as in an agent's loop."`
	RTT             time.Duration  `placeholder:"DURATION" help:"A network round trip to add to each step."`
	From            []string       `placeholder:"LOG" sep:"none" help:"Take TTFT, TPOT and tokens, where not given, from this request log."`
	Percentile      int            `enum:"50,90,99" default:"50" help:"The percentile of TTFT and TPOT to take from the log: 50, 90 or 99."`
	Only            groupFlags     `embed:""`
	JSON            bool           `env:"TOKENPACE_ESTIMATE_JSON" help:"Print JSON."`
}

func (*estimateCommand) Help() string {
	return `A reply of N tokens takes T = TTFT + (N − 1) × TPOT, and its throughput is N ÷ T.

Examples:

	tokenpace estimate --ttft 200ms --tpot 20ms --tokens 500
	tokenpace estimate --tokens-per-second 713 --tokens 300 --steps 10 --rtt 40ms
	tokenpace estimate --from requests.jsonl --tokens 3000 --json`
}

// estimate is the output of --json. With a pace and nothing else, it holds only the pace.
type estimate struct {
	Total      *float64 `json:"total_seconds,omitempty"`
	Throughput *float64 `json:"tokens_per_second,omitempty"`
	TPOT       float64  `json:"tpot_seconds"`
	Speed      float64  `json:"output_tokens_per_second"`
	TTFT       float64  `json:"ttft_seconds"`
	RTT        float64  `json:"rtt_seconds"`
	Tokens     int64    `json:"tokens,omitempty"`
	Steps      int64    `json:"steps"`

	source string
}

func (c *estimateCommand) validate() error {
	measured := len(c.From) > 0
	switch {
	case c.TTFT != nil && *c.TTFT < 0:
		return usagef("--ttft must not be negative")
	case c.TPOT != nil && *c.TPOT <= 0:
		return usagef("--tpot must be above 0")
	case c.TokensPerSecond != nil && !(*c.TokensPerSecond >= 1e-9 && *c.TokensPerSecond <= 1e9):
		return usagef("--tokens-per-second must be above 0, and at most 1e9")
	case c.Tokens != nil && *c.Tokens < 1:
		return usagef("--tokens must be at least 1")
	case c.Steps < 1:
		return usagef("--steps must be at least 1")
	case c.RTT < 0:
		return usagef("--rtt must not be negative")
	case !measured && c.TPOT == nil && c.TokensPerSecond == nil:
		return usagef("give --tpot, --tokens-per-second or --from")
	case !measured && c.Tokens == nil && (c.TTFT != nil || c.Steps > 1 || c.RTT > 0):
		return usagef("give --tokens, the length of one reply")
	case !measured && (c.Only != groupFlags{} || c.Percentile != 50):
		return usagef("--model, --upstream and --percentile need --from")
	}
	return nil
}

func (c *estimateCommand) Run(ctx context.Context, con console) error {
	if err := c.validate(); err != nil {
		return err
	}
	e := estimate{RTT: c.RTT.Seconds(), Steps: c.Steps}
	if len(c.From) > 0 {
		if err := c.measure(ctx, con, &e); err != nil {
			return err
		}
	}
	if c.TTFT != nil {
		e.TTFT = c.TTFT.Seconds()
	}
	if c.TPOT != nil {
		e.TPOT = c.TPOT.Seconds()
	} else if c.TokensPerSecond != nil {
		e.TPOT = 1 / *c.TokensPerSecond
	}
	if c.Tokens != nil {
		e.Tokens = *c.Tokens
	}
	e.solve()
	if c.JSON {
		return writeJSON(con.stdout, e)
	}
	_, err := io.WriteString(con.stdout, e.String())
	return err
}

// measure fills in the figures of the one group in the logs that has a pace.
func (c *estimateCommand) measure(ctx context.Context, con console, e *estimate) error {
	result, err := c.Only.build(ctx, con, c.From, report.Options{
		Detector: verdict.DefaultConfig(), Zone: time.UTC, By: report.ByUpstream, GroupsOnly: true,
	})
	if err != nil {
		return err
	}
	groups := slices.DeleteFunc(result.Groups, func(g *report.Group) bool { return g.TTFT == nil || g.Speed == nil })
	// Users' requests say more than probes do.
	if slices.ContainsFunc(groups, func(g *report.Group) bool { return !g.Probe }) {
		groups = slices.DeleteFunc(groups, func(g *report.Group) bool { return g.Probe })
	}
	if len(groups) == 0 {
		return fmt.Errorf("--from: no ok request there has both a TTFT and a TPOT, which only streamed replies have")
	}
	if len(groups) > 1 {
		var keys []report.Key
		for _, g := range groups {
			keys = append(keys, g.Key)
		}
		return usagef("--from: choose one of these with --model and --upstream: %s", report.ListKeys(keys))
	}
	g := groups[0]
	pick := func(s *stat.Spread) float64 { return map[int]float64{50: s.P50, 90: s.P90, 99: s.P99}[c.Percentile] }
	e.TTFT, e.TPOT = pick(g.TTFT), pick(g.TPOT)
	if g.OutputTokens != nil {
		e.Tokens = int64(math.Round(g.OutputTokens.P50))
	}
	e.source = fmt.Sprintf("p%d of %s for %s", c.Percentile, ui.Plural(g.TPOT.Count, "request"), g)
	return nil
}

func (e *estimate) solve() {
	e.Speed = 1 / e.TPOT
	if e.Tokens == 0 {
		return
	}
	step := e.RTT + e.TTFT + float64(e.Tokens-1)*e.TPOT
	e.Total = new(math.Round(float64(e.Steps)*step*1e9) / 1e9)
	if step > 0 {
		e.Throughput = new(float64(e.Tokens) / step)
	}
}

func (e *estimate) String() string {
	text := ""
	add := func(name, format string, args ...any) {
		text += fmt.Sprintf("%-11s %s\n", name, fmt.Sprintf(format, args...))
	}
	if e.Total != nil {
		formula := fmt.Sprintf("%s + %s × %s", ui.Seconds(e.TTFT), ui.Count(e.Tokens-1), ui.Seconds(e.TPOT))
		if e.RTT > 0 {
			formula = ui.Seconds(e.RTT) + " + " + formula
		}
		if e.Steps > 1 {
			formula = fmt.Sprintf("%s × (%s)", ui.Plural(e.Steps, "step"), formula)
		}
		total := fmt.Sprintf("%.2f s", *e.Total)
		if *e.Total < 1 {
			total = ui.Seconds(*e.Total)
		} else if *e.Total >= 120 && *e.Total < 1e9 {
			total += " (" + ui.Span(request.Span(*e.Total)) + ")"
		}
		add("Total time", "%s = %s", total, formula)
	}
	if e.Throughput != nil {
		add("Throughput", "%s tokens/s", ui.Number(*e.Throughput))
	}
	add("TPOT", "%s, or %s tokens/s while decoding", ui.Seconds(e.TPOT), ui.Number(e.Speed))
	if e.source != "" {
		add("Measured", "%s", e.source)
	}
	return text
}
