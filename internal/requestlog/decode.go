package requestlog

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/request"
)

// Bounds on what can be true of one request. A replay ticks through every
// second of it, so one damaged figure would otherwise stall the whole run.
const (
	maxSeconds = 7 * 24 * 60 * 60
	maxCount   = 1 << 40
	firstYear  = 1970
	lastYear   = 2200
)

var errOtherJSON = errors.New(`JSON that is not a request record: it has no "start" and no "outcome"`)

// Decode reads one JSON object as a record. Fields that it does not know
// are ignored, and null counts as absent. Text comes back safe to print.
func Decode(object string) (*request.Record, error) {
	if !gjson.Valid(object) || !gjson.Parse(object).IsObject() {
		return nil, errTorn
	}
	return decodeValid(object)
}

func decodeValid(object string) (*request.Record, error) {
	d := &decoder{rec: request.Record{V: request.Version}}
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		if value.Type != gjson.Null {
			d.name, d.value = key.Str, value
			d.field()
		}
		return true
	})
	switch {
	case !d.hasStart && d.rec.Outcome == "":
		return nil, errOtherJSON
	case d.rec.V > request.Version:
		return nil, fmt.Errorf("a record of format %d, which needs a newer tokenpace", d.rec.V)
	case d.err != nil:
		return nil, d.err
	case !d.hasStart:
		return nil, errors.New(`a record with no "start"`)
	case d.rec.Outcome == "":
		return nil, errors.New(`a record with no "outcome"`)
	case !d.hasDuration:
		return nil, errors.New(`a record with no "duration_seconds"`)
	}
	if !d.hasStream {
		d.rec.Stream = d.rec.TTFT != nil
	}
	d.deriveTPOT()
	return &d.rec, nil
}

// decoder checks each field of a record, and names the one at fault.
type decoder struct {
	rec   request.Record
	name  string
	value gjson.Result
	err   error

	hasStart, hasDuration, hasStream bool
	counts                           shelf[int64]
	figures                          shelf[float64]
}

// shelf holds a record's optional fields, so that they need no allocation of their own.
type shelf[T any] struct {
	values [13]T
	used   int
}

func (s *shelf[T]) hold(value T) *T {
	if s.used == len(s.values) {
		return new(value)
	}
	s.values[s.used] = value
	s.used++
	return &s.values[s.used-1]
}

func (d *decoder) field() {
	r := &d.rec
	switch d.name {
	case "v":
		r.V = int(d.count())
	case "start":
		r.Start.Time, d.hasStart = d.instant(), true
	case "model":
		r.Model = d.text()
	case "operation":
		r.Operation = d.text()
	case "stream":
		r.Stream, d.hasStream = d.flag(), true
	case "status":
		r.Status = int(d.count())
	case "choices":
		r.Choices = int(d.count())
	case "outcome":
		r.Outcome = request.Outcome(d.text())
		if !slices.Contains(request.Outcomes(), r.Outcome) {
			d.want(fmt.Sprint("one of ", request.Outcomes()))
		}
	case "proxy_error":
		r.ProxyError = d.text()
	case "upstream":
		r.Upstream = d.text()
	case "instance":
		r.Instance = d.text()
	case "baseline_id":
		r.BaselineID = d.text()
	case "probe":
		r.Probe = d.flag()
	case "request_id":
		r.RequestID = d.text()
	case "trace_id":
		r.TraceID = d.text()
	case "labels":
		r.Labels = d.labels()
	case "concurrency":
		r.Concurrency = int(d.count())
	case "timing_disturbed":
		r.TimingDisturbed = d.flag()
	case "input_tokens":
		r.InputTokens = d.counts.hold(d.count())
	case "cached_tokens":
		r.CachedTokens = d.counts.hold(d.count())
	case "output_tokens":
		r.OutputTokens = d.counts.hold(d.count())
	case "reasoning_tokens":
		r.ReasoningTokens = d.counts.hold(d.count())
	case "token_source":
		r.TokenSource = d.text()
	case "request_bytes":
		r.RequestBytes = d.count()
	case "output_events":
		r.OutputEvents = d.count()
	case "phases_rough":
		r.PhasesRough = d.flag()
	case "hidden_work":
		r.HiddenWork = d.flag()
	case "ttft_seconds":
		r.TTFT = d.figures.hold(d.seconds())
	case "first_answer_seconds":
		r.FirstAnswer = d.figures.hold(d.seconds())
	case "decode_seconds":
		r.Decode = d.figures.hold(d.seconds())
	case "duration_seconds":
		r.Duration, d.hasDuration = d.seconds(), true
	case "tpot_seconds":
		r.TPOT = d.figures.hold(d.seconds())
	case "tpot_source":
		r.TPOTSource = d.text()
	case "max_gap_seconds":
		r.MaxGap = d.figures.hold(d.seconds())
	case "jitter_seconds":
		r.Jitter = d.figures.hold(d.seconds())
	case "stalls":
		r.Stalls = d.counts.hold(d.count())
	case "stall_seconds":
		r.StallTime = d.figures.hold(d.seconds())
	case "fluidity":
		r.Fluidity = d.figures.hold(d.number(maxCount, "a ratio"))
	case "slowdown_ratio":
		r.SlowdownRatio = d.figures.hold(d.number(maxCount, "a ratio"))
	case "transit_seconds":
		r.Transit = d.figures.hold(d.seconds())
	case "model_load_seconds":
		r.ModelLoad = d.figures.hold(d.seconds())
	case "queue_seconds":
		r.Queue = d.figures.hold(d.seconds())
	case "prefill_seconds":
		r.Prefill = d.figures.hold(d.seconds())
	case "held_seconds":
		r.Held = d.figures.hold(d.seconds())
	case "phase_source":
		r.PhaseSource = d.text()
	case "caused_stall_seconds":
		r.CausedStall = d.figures.hold(d.number(maxCount, "a number of seconds"))
	case "engine":
		r.Engine = d.engine()
	case "gaps_ms":
		r.GapsMS = d.gaps()
	}
}

// engine passes over a value that is no object, since other tools' logs name the server by that key.
func (d *decoder) engine() *request.EngineReading {
	if !d.value.Get("running_requests").Exists() {
		return nil
	}
	e := &request.EngineReading{}
	for key, value := range d.value.ForEach {
		d.name, d.value = "engine."+key.Str, value
		if value.Type != gjson.Null {
			d.engineField(e, key.Str)
		}
	}
	return e
}

func (d *decoder) engineField(e *request.EngineReading, name string) {
	// Rounding keeps a sum over a count finite.
	const millionths = 1e6
	figure := func() float64 { return math.Round(d.number(maxCount, "a number from 0 up")*millionths) / millionths }
	switch name {
	case "name":
		e.Name = d.text()
	case "restarted":
		e.Restarted = d.flag()
	case "seconds":
		e.Seconds = figure()
	case "running_requests":
		e.Running = figure()
	case "waiting_requests":
		e.Waiting = new(figure())
	case "deferred_requests":
		e.Deferred = new(figure())
	case "kv_cache_usage_ratio":
		e.CacheUse = new(figure())
	case "preemptions":
		e.Preemptions = new(figure())
	case "prompts":
		e.Prompts = figure()
	case "prompt_tokens":
		e.PromptTokens = figure()
	case "cached_tokens":
		e.CachedTokens = figure()
	case "steps":
		e.Steps = figure()
	case "step_tokens":
		e.StepTokens = figure()
	case "first_tokens":
		e.FirstTokens = figure()
	case "ttft_seconds":
		e.TTFT = figure()
	case "prefills":
		e.Prefills = figure()
	case "prefill_seconds":
		e.Prefill = figure()
	}
}

// deriveTPOT fills in TPOT for logs converted from other tools. The sidecar
// always counts output events, and where it gives no TPOT there is none.
func (d *decoder) deriveTPOT() {
	r := &d.rec
	if r.TPOT != nil || r.OutputEvents > 0 || r.TimingDisturbed || r.HiddenWork || r.Held != nil || r.Choices > 1 {
		return
	}
	if gaps := request.Value(r.OutputTokens) - 1; gaps > 0 && request.Value(r.Decode) > 0 && request.Value(r.ReasoningTokens) == 0 {
		r.TPOT = new(*r.Decode / float64(gaps))
	}
}

func (d *decoder) want(kind string) {
	if d.err == nil {
		const shown = 60
		raw := d.value.Raw
		if len(raw) > shown {
			raw = raw[:shown] + "..."
		}
		d.err = fmt.Errorf("%q is %s, not %s", d.name, labels.Clean(raw), kind)
	}
}

func (d *decoder) text() string {
	if d.value.Type != gjson.String {
		d.want("a string")
	}
	return clean(d.value.Str)
}

// clean spares plain ASCII the copy that labels.Clean makes.
func clean(text string) string {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' || i >= labels.MaxBytes {
			return labels.Clean(text)
		}
	}
	return text
}

func (d *decoder) flag() bool {
	if !d.value.IsBool() {
		d.want("true or false")
	}
	return d.value.Type == gjson.True
}

func (d *decoder) number(limit float64, kind string) float64 {
	// A figure that a converter got by subtraction may be a rounding error below 0.
	const rounding = 1e-6
	if n := d.value.Num; d.value.Type == gjson.Number && n >= -rounding && n <= limit {
		return max(n, 0)
	}
	d.want(kind)
	return 0
}

func (d *decoder) seconds() float64 {
	return d.number(maxSeconds, "a number of seconds from 0 to a week")
}

func (d *decoder) count() int64 {
	n := d.number(maxCount, "a count")
	if n != math.Trunc(n) {
		d.want("a count")
	}
	return int64(n)
}

func (d *decoder) instant() time.Time {
	text := d.value.Str
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		// RFC 3339 also allows a space and lower case, and strftime writes a zone with no colon.
		loose := strings.ToUpper(strings.Replace(text, " ", "T", 1))
		t, err = time.Parse(time.RFC3339Nano, loose)
		if err != nil {
			t, err = time.Parse("2006-01-02T15:04:05Z0700", loose)
		}
	}
	t = t.UTC()
	if err != nil || t.Year() < firstYear || t.Year() > lastYear {
		d.want("a time with a zone, such as 2026-01-31T09:30:00.25Z")
	}
	return t
}

func (d *decoder) labels() map[string]string {
	found := map[string]string{}
	if !d.value.IsObject() {
		return found
	}
	for name, value := range d.value.ForEach {
		if value.Type == gjson.String {
			found[clean(name.Str)] = clean(value.Str)
		} else if value.Type != gjson.Null {
			found[clean(name.Str)] = clean(value.Raw)
		}
	}
	return found
}

func (d *decoder) gaps() (gaps []float64) {
	const kind = "a list of milliseconds"
	if !d.value.IsArray() {
		d.want(kind)
		return nil
	}
	total := 0.0
	for _, gap := range d.value.ForEach {
		total += gap.Num
		if gap.Type != gjson.Number || gap.Num < 0 || total > maxSeconds*1000 {
			d.want(kind)
			return nil
		}
		gaps = append(gaps, gap.Num)
		if len(gaps) == request.MaxGaps {
			break
		}
	}
	return gaps
}
