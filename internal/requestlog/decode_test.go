package requestlog

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/internal/request"
)

func TestFormat1DecodesAsItWasWritten(t *testing.T) {
	_, lines := fixture(t)
	for _, line := range lines {
		var want request.Record
		if err := json.Unmarshal([]byte(line), &want); err != nil {
			t.Fatal(err)
		}
		if got, err := Decode(line); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
	}
}

func TestDecodeKnowsEveryFieldOfTheRecord(t *testing.T) {
	_, lines := fixture(t)
	const optional = `{"baseline_id":"v2","proxy_error":"no_reply","tpot_source":"server","held_seconds":0.1,"phases_rough":true,` +
		`"caused_stall_seconds":2,"engine":{"name":"vLLM","restarted":true,"seconds":2,"running_requests":1,"waiting_requests":1,"deferred_requests":1,` +
		`"kv_cache_usage_ratio":1,"preemptions":1,"prompts":1,"prompt_tokens":1,"cached_tokens":1,"steps":1,"step_tokens":1,` +
		`"first_tokens":1,"ttft_seconds":1,"prefills":1,"prefill_seconds":1},`
	rec, err := Decode(optional + lines[1][1:])
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range []any{*rec, *rec.Engine} {
		for field, value := range reflect.ValueOf(object).Fields() {
			if value.IsZero() && field.Tag.Get("json") != "-" {
				t.Errorf("%s is missing from the decoder or the fixture", field.Name)
			}
		}
	}
	if rec, err := Decode(minimal + `,"engine":{"running_requests":1,"steps":1e-320}}`); err != nil || rec.Engine.Steps != 0 {
		t.Errorf("a count that nothing can be divided by gives %+v, %v", rec, err)
	}
	if rec, err := Decode(minimal + `,"engine":"vllm"}`); err != nil || rec.Engine != nil {
		t.Errorf("another tool's name for the server gives %+v, %v", rec, err)
	}
}

const minimal = `{"start":"2026-03-02 10:00:00+01:00","outcome":"ok","duration_seconds":3`

func TestDecodeNamesTheFieldAtFault(t *testing.T) {
	for object, want := range map[string]string{
		minimal + `,"ttft_seconds":"0.2"}`:                `"ttft_seconds" is "0.2", not a number`,
		minimal + `,"ttft_seconds":-1}`:                   `"ttft_seconds" is -1`,
		minimal + `,"decode_seconds":1e300}`:              `"decode_seconds" is 1e300`,
		minimal + `,"output_tokens":1.5}`:                 `"output_tokens" is 1.5, not a count`,
		minimal + `,"gaps_ms":[1,-2]}`:                    `"gaps_ms"`,
		minimal + `,"stream":"yes"}`:                      `not true or false`,
		minimal + `,"outcome":"fine"}`:                    `not one of [ok`,
		minimal + `,"start":"2026-03-02T10:00:00"}`:       `not a time with a zone`,
		`{"start":"2026-03-02T10:00:00Z","outcome":"ok"}`: `no "duration_seconds"`,
	} {
		if _, err := Decode(object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", object, err, want)
		}
	}
}

func TestTPOTIsDerivedOnlyForConvertedLogs(t *testing.T) {
	const stream = minimal + `,"model":"a\u001b[2J","ttft_seconds":1,"decode_seconds":2,"output_tokens":101.0,"tpot_seconds":null`
	rec, err := Decode(stream + "}")
	if err != nil || request.Value(rec.TPOT) != 0.02 || !rec.Stream || rec.Start.Hour() != 9 || strings.Contains(rec.Model, "\x1b") {
		t.Errorf("got %+v, %v", rec, err)
	}
	rec, err = Decode(stream + `,"output_events":3}`)
	if err != nil || rec.TPOT != nil {
		t.Errorf("a TPOT that the sidecar withheld came back: %+v, %v", rec, err)
	}
}

func TestRewritingTouchesOnlyThePhases(t *testing.T) {
	got := AppendWithPhases(nil, minimal+`,"queue_seconds":9,"model_load_seconds":1,"held_seconds":2,"mine":{"n":1e2}}`,
		&request.Record{Queue: new(0.5), Prefill: new(0.25), Held: new(1.5), PhaseSource: request.PhasesEstimated})
	want := `{"v":1,` + minimal[1:] + `,"mine":{"n":1e2},"queue_seconds":0.5,"prefill_seconds":0.25,"held_seconds":1.5,"phase_source":"estimated"}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
