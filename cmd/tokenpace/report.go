package main

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"strings"
	"time"
	_ "time/tzdata" // small containers have no zone files

	"github.com/tokenpace/tokenpace/internal/buildinfo"
	"github.com/tokenpace/tokenpace/internal/logfile"
	"github.com/tokenpace/tokenpace/internal/report"
)

// groupFlags pick requests out of logs. Their twins in the environment belong to serve and probe.
type groupFlags struct {
	Model    string `env:"TOKENPACE_REPORT_MODEL" placeholder:"NAME" help:"Use only the requests for this model."`
	Upstream string `env:"TOKENPACE_REPORT_UPSTREAM" placeholder:"HOST[:PORT]" help:"Use only the requests to this upstream."`
}

func (f groupFlags) build(ctx context.Context, con console, logs []string, options report.Options) (*report.Report, error) {
	options.Model, options.Upstream = f.Model, f.Upstream
	if u, err := url.Parse(f.Upstream); err == nil && u.Host != "" {
		options.Upstream = u.Host
	}
	source, done := logSource(logs, con)
	result, err := report.Build(ctx, source, options)
	done()
	if err == nil {
		warn(con, result.Input.Warnings()...)
	}
	return result, err
}

type reportCommand struct {
	Logs     []string `arg:"" name:"log" help:"Request logs, in any order, plain or gzip; - is standard input."`
	JSON     bool     `env:"TOKENPACE_REPORT_JSON" help:"Print JSON in place of tables."`
	HTML     string   `env:"TOKENPACE_REPORT_HTML" placeholder:"FILE" help:"Also write one self-contained page with charts; - is standard output."`
	Timezone string   `aliases:"tz" default:"UTC" help:"Zone for times and hours of the day: a name such as Europe/Berlin, an offset such as +05:30, or Local."`
	ITL      bool     `name:"itl-with-first-token" help:"Also give (TTFT + decode) ÷ tokens, which some benchmark tools call ITL."`

	Only  groupFlags   `embed:""`
	Judge verdictFlags `embed:""`
}

func (*reportCommand) Help() string {
	return `For each model and upstream: percentiles, goodput, the hours of the day, and the episodes of overbooking. Slow minutes are held to --baseline.tpot, or else to --slo.tpot.

Examples:

	tokenpace report requests.jsonl*
	kubectl logs deploy/vllm -c tokenpace | tokenpace report - --json
	tokenpace report probes.jsonl --baseline.tpot 20ms --timezone Europe/Berlin --html evidence.html`
}

func (c *reportCommand) Run(ctx context.Context, con console) (err error) {
	options := report.Options{ITLWithFirstToken: c.ITL}
	if options.Detector, err = c.Judge.config(); err != nil {
		return err
	}
	if options.Zone, err = parseZone(c.Timezone); err != nil {
		return err
	}
	if c.JSON && c.HTML == stdoutPath {
		return usagef("--json and --html cannot both use standard output")
	}
	// `--html *.jsonl` would otherwise make the first log the output.
	if logfile.HoldsRecords(c.HTML) {
		return usagef("--html %s would overwrite a request log: name another file", c.HTML)
	}
	page, err := openOutput("--html", c.HTML, c.Logs, con)
	if err != nil {
		return err
	}
	defer page.close()
	result, err := c.Only.build(ctx, con, c.Logs, options)
	if err != nil {
		return err
	}
	err = page.fill(func(w io.Writer) error { return result.WriteHTML(w, buildinfo.Read().Version) })
	switch {
	case err != nil || page.isStdout():
		return err
	case c.JSON:
		return writeJSON(con.stdout, result)
	}
	return result.WriteText(con.stdout)
}

func parseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "local") {
		return time.Local, nil
	}
	offset := strings.TrimPrefix(strings.ToUpper(name), "UTC")
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse(layout, cmp.Or(offset, "Z")); err == nil {
			_, east := t.Zone()
			return time.FixedZone(strings.TrimSuffix(t.Format("UTCZ07:00"), "Z"), east), nil
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, usagef("--timezone %q is not known: use a name such as Europe/Berlin, or an offset such as +05:30", name)
	}
	return zone, nil
}
