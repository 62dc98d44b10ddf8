package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tokenpace/tokenpace/internal/request"
	"github.com/tokenpace/tokenpace/internal/requestlog"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// The outputs have no twins in the environment, where TOKENPACE_REQUEST_LOG names a sidecar's live log.
type replayCommand struct {
	Logs       []string `arg:"" name:"log" help:"Request logs, in any order, plain or gzip; - is standard input."`
	RequestLog string   `env:"TOKENPACE_REPLAY_REQUEST_LOG" placeholder:"OUT" help:"Write the records, with their new phases, to this file; - is standard output."`
	Verdicts   string   `env:"TOKENPACE_REPLAY_VERDICTS" placeholder:"OUT" help:"Write a JSON line for each change of state or cause to this file; - is standard output."`
	Phases     string   `enum:"auto,estimate" default:"auto" help:"auto keeps the phases that the server reported; estimate ignores them."`

	Judge verdictFlags `embed:""`
}

func (*replayCommand) Help() string {
	return `Logs are replayed in their own time, each instance, upstream and baseline id on its own. The changes of state are printed.

Examples:

	tokenpace replay requests.jsonl --verdict.unexplained-ratio 1.1
	tokenpace replay requests.jsonl* --request-log split.jsonl --verdicts verdicts.jsonl`
}

func (c *replayCommand) Run(ctx context.Context, con console) error {
	config := verdict.DefaultPipelineConfig()
	config.EstimateOnly = c.Phases == "estimate"
	config.MaxModels = requestlog.MaxModels
	var err error
	config.Detector, err = c.Judge.config()
	if err != nil {
		return err
	}
	// `--verdicts *.jsonl` would otherwise make the first log the output.
	if requestlog.HoldsRecords(c.Verdicts) {
		return usagef("--verdicts %s would overwrite a request log: name another file", c.Verdicts)
	}
	recordsOut, err := openOutput("--request-log", c.RequestLog, c.Logs, con)
	if err != nil {
		return err
	}
	defer recordsOut.close()
	verdictsOut, err := openOutput("--verdicts", c.Verdicts, c.Logs, con)
	if err != nil {
		return err
	}
	defer verdictsOut.close()
	if recordsOut != nil && verdictsOut != nil && (c.RequestLog == c.Verdicts || recordsOut.is(verdictsOut.info)) {
		return usagef("--request-log and --verdicts name the same file")
	}

	run := &replayRun{
		keepRecords: recordsOut != nil, objects: map[*request.Record]string{}, byEnd: requestlog.NewSorter(), sources: map[string]int{},
	}
	defer run.byEnd.Close()
	source, done := logSource(c.Logs, con)
	err = run.play(ctx, source, config)
	done()
	if err != nil {
		return err
	}
	warn(con, run.summary.Warnings()...)
	if run.unjudged > 0 {
		warn(con, requestlog.UnjudgedWarning(run.unjudged))
	}
	if err := recordsOut.fill(run.writeRecords); err != nil {
		return err
	}
	if err := verdictsOut.fill(run.writeVerdicts); err != nil {
		return err
	}
	if recordsOut.isStdout() || verdictsOut.isStdout() {
		return run.print(con.stderr, false)
	}
	return run.print(con.stdout, verdictsOut == nil)
}

// replayRun gathers what one replay finds.
type replayRun struct {
	keepRecords bool
	objects     map[*request.Record]string // the JSON of the records in flight
	byEnd       *requestlog.Sorter
	line        []byte
	err         error

	summary  requestlog.Summary
	sources  map[string]int // records by phase source
	verdicts []replayedChange
	unjudged int64
}

func (r *replayRun) play(ctx context.Context, source requestlog.Source, config verdict.PipelineConfig) error {
	sorted, err := source.Sort(ctx, func(buffer []byte, _ *request.Record, object string) ([]byte, error) {
		return append(buffer, object...), nil
	})
	if err != nil {
		return err
	}
	defer sorted.Close()
	origins := &replayers{config: config, onRecord: r.ended, byOrigin: map[requestlog.Origin]*requestlog.Replayer{}}
	err = sorted.Each(ctx, "replaying", func(_ requestlog.Key, kept []byte) error {
		object := string(kept)
		rec, err := requestlog.Decode(object)
		if err != nil {
			return err
		}
		rec.NameProbeTimeout(config.Detector.Limits.Objective)
		r.objects[rec] = object
		origins.add(rec)
		return r.err
	})
	if err != nil {
		return err
	}
	r.summary, r.verdicts = sorted.Summary, origins.finish()
	for _, replayer := range origins.byOrigin {
		r.unjudged += replayer.Unjudged
	}
	return r.err
}

func (r *replayRun) ended(rec *request.Record) {
	r.sources[rec.PhaseSource]++
	if r.keepRecords && r.err == nil {
		r.line = append(requestlog.AppendWithPhases(r.line[:0], r.objects[rec], rec), '\n')
		r.err = r.byEnd.Add(requestlog.Key{First: rec.End().UnixNano(), Second: rec.Start.UnixNano()}, r.line)
	}
	delete(r.objects, rec)
}

func (r *replayRun) writeRecords(w io.Writer) error {
	_, err := r.byEnd.Each(func(_ requestlog.Key, line []byte) error {
		_, err := w.Write(line)
		return err
	})
	return err
}

func (r *replayRun) writeVerdicts(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	for _, verdict := range r.verdicts {
		if err := encoder.Encode(verdict); err != nil {
			return err
		}
	}
	return nil
}

func (r *replayRun) print(w io.Writer, listChanges bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if listChanges {
		for _, v := range r.verdicts {
			origin := strings.TrimSpace(v.Instance + " " + v.Upstream + " " + v.BaselineID)
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n",
				v.Time.Format(time.RFC3339), cmp.Or(origin, "-"), v.Model, v.State, cmp.Or(v.Cause, "-"), v.Evidence)
		}
	}
	_, _ = fmt.Fprintf(table, "Records replayed: %d (phases from the server: %d, estimated: %d, none: %d). Changes of state: %d.\n",
		r.summary.Records, r.sources[request.PhasesFromServer], r.sources[request.PhasesEstimated], r.sources[""], len(r.verdicts))
	return table.Flush()
}
