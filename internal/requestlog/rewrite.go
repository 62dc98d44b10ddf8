package requestlog

import (
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tokenpace/tokenpace/internal/request"
)

// AppendWithPhases appends the object that rec was decoded from, with the phases that rec has now.
// Every other field keeps its bytes, whether this build knows it or not.
func AppendWithPhases(out []byte, object string, rec *request.Record) []byte {
	out = append(out, '{')
	if !gjson.Get(object, "v").Exists() {
		out = append(strconv.AppendInt(append(out, `"v":`...), request.Version, 10), ',')
	}
	for key, value := range gjson.Parse(object).ForEach {
		switch key.Str {
		case "transit_seconds", "model_load_seconds", "queue_seconds", "prefill_seconds", "held_seconds":
		case "phase_source", "phases_rough", "caused_stall_seconds":
		default:
			out = fmt.Appendf(out, "%s:%s,", key.Raw, value.Raw)
		}
	}
	for _, phase := range []struct {
		key     string
		seconds *float64
	}{
		{`"transit_seconds":`, rec.Transit},
		{`"model_load_seconds":`, rec.ModelLoad},
		{`"queue_seconds":`, rec.Queue},
		{`"prefill_seconds":`, rec.Prefill},
		{`"held_seconds":`, rec.Held},
		{`"caused_stall_seconds":`, rec.CausedStall},
	} {
		if phase.seconds != nil {
			out = append(strconv.AppendFloat(append(out, phase.key...), *phase.seconds, 'f', -1, 64), ',')
		}
	}
	if rec.PhaseSource != "" {
		out = append(strconv.AppendQuote(append(out, `"phase_source":`...), rec.PhaseSource), ',')
	}
	if rec.PhasesRough {
		out = append(out, `"phases_rough":true,`...)
	}
	out[len(out)-1] = '}'
	return out
}
