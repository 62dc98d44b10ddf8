package exporter

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
)

// textEncoder writes the catalogue's series in Prometheus's text format or OpenMetrics, byte for
// byte as expfmt does. That checks and escapes every label again on each line, at four times the cost.
type textEncoder struct {
	openMetrics bool
	out         []byte
	family      *family
	// names holds `name="` for each label of the family, and labels those of the series in hand, each with a comma after it.
	names  []string
	labels []byte
}

// encode gives the lines of a batch, which are valid until the next call.
func (e *textEncoder) encode(f *family, batch []*dto.Metric) []byte {
	if e.out = e.out[:0]; f != e.family {
		e.begin(f)
	}
	for _, m := range batch {
		e.labels = e.labels[:0]
		for i, label := range m.GetLabel() {
			e.labels = append(appendEscaped(append(e.labels, e.names[i]...), label.GetValue(), true), `",`...)
		}
		switch f.Kind {
		case Counter:
			e.sample("", m.GetCounter().GetValue())
		case Gauge:
			e.sample("", m.GetGauge().GetValue())
		case Histogram:
			e.histogram(m.GetHistogram())
		}
	}
	return e.out
}

func (e *textEncoder) begin(f *family) {
	e.family, e.names = f, e.names[:0]
	for _, name := range f.names {
		if !model.LegacyValidation.IsValidLabelName(name) {
			name = `"` + string(appendEscaped(nil, name, true)) + `"`
		}
		e.names = append(e.names, name+`="`)
	}
	name := f.Name
	if e.openMetrics && f.Kind == Counter {
		name = strings.TrimSuffix(name, "_total")
	}
	e.out = appendEscaped(append(e.out, "# HELP "+name+" "...), f.Help, e.openMetrics)
	e.out = append(e.out, "\n# TYPE "+name+" "+string(f.Kind)+"\n"...)
}

func (e *textEncoder) histogram(h *dto.Histogram) {
	bound := 0.0
	for _, b := range h.GetBucket() {
		bound = b.GetUpperBound()
		e.bucket(bound, b.GetCumulativeCount(), b.GetExemplar())
	}
	if !math.IsInf(bound, 1) {
		e.bucket(math.Inf(1), h.GetSampleCount(), nil)
	}
	e.sample("_sum", h.GetSampleSum())
	e.series("_count")
	e.out = append(e.appendCount(e.out, h.GetSampleCount()), '\n')
}

func (e *textEncoder) bucket(bound float64, count uint64, exemplar *dto.Exemplar) {
	out := append(append(append(e.out, e.family.Name...), "_bucket{"...), e.labels...)
	out = append(appendFloat(append(out, `le="`...), bound, e.openMetrics), `"} `...)
	out = e.appendCount(out, count)
	if exemplar != nil && e.openMetrics {
		out = append(appendEscaped(append(out, ` # {`+exemplarLabel+`="`...), exemplar.GetLabel()[0].GetValue(), true), `"} `...)
		out = append(appendFloat(out, exemplar.GetValue(), true), ' ')
		out = appendFloat(out, float64(exemplar.GetTimestamp().AsTime().UnixNano())/1e9, true)
	}
	out = append(out, '\n')
	e.out = out
}

func (e *textEncoder) sample(suffix string, value float64) {
	e.series(suffix)
	e.out = append(appendFloat(e.out, value, e.openMetrics), '\n')
}

// series writes a line up to its value.
func (e *textEncoder) series(suffix string) {
	e.out = append(append(e.out, e.family.Name...), suffix...)
	if len(e.labels) > 0 {
		e.out = append(append(append(e.out, '{'), e.labels[:len(e.labels)-1]...), '}')
	}
	e.out = append(e.out, ' ')
}

func (e *textEncoder) appendCount(out []byte, count uint64) []byte {
	if e.openMetrics {
		return strconv.AppendUint(out, count, 10)
	}
	return appendFloat(out, float64(count), false)
}

// appendFloat gives a whole number a decimal point if withPoint is set.
func appendFloat(out []byte, value float64, withPoint bool) []byte {
	start := len(out)
	if value == 0 { // most are, and -0 is written the same
		out = append(out, '0')
	} else {
		out = strconv.AppendFloat(out, value, 'g', -1, 64)
	}
	if withPoint && !bytes.ContainsAny(out[start:], "e.IN") {
		out = append(out, ".0"...)
	}
	return out
}

func appendEscaped(out []byte, text string, quotes bool) []byte {
	for _, c := range []byte(text) {
		switch {
		case c == '\n':
			out = append(out, `\n`...)
		case c == '\\' || c == '"' && quotes:
			out = append(out, '\\', c)
		default:
			out = append(out, c)
		}
	}
	return out
}
