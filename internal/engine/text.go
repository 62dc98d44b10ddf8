package engine

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	maxPage = 32 << 20
	maxLine = 1 << 20
	// maxWanted bounds the lines that are parsed, which take some twenty times their size in memory.
	maxWanted = 512 << 10
)

var (
	errHuge     = errors.New("the page is too large")
	errHugePage = fmt.Errorf("%w: more than %d MiB", errHuge, maxPage>>20)
	errNoEngine = errors.New("the page has no gauge of running requests from vLLM, SGLang, TensorRT-LLM, TGI, llama.cpp, Dynamo or NIM")
)

// ParsePage reads Prometheus's text format, and gives a reading for each model.
func ParsePage(text io.Reader) ([]Reading, error) {
	wanted, err := wantedLines(text)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(wanted)
	if err != nil {
		return nil, fmt.Errorf("%w, since it is not in Prometheus's text format", errNoEngine)
	}
	var page Page
	of := Labels{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			clear(of)
			for _, label := range metric.GetLabel() {
				of[label.GetName()] = label.GetValue()
			}
			for _, series := range Identify(name, of) {
				page.Add(&series, metric.GetUntyped().GetValue())
			}
		}
	}
	readings := page.Take(nil)
	if len(readings) == 0 {
		return nil, errNoEngine
	}
	return readings, nil
}

// wantedLines drops most buckets, and all else that need not be parsed.
func wantedLines(text io.Reader) (*bytes.Buffer, error) {
	var wanted bytes.Buffer
	var adapters latestLine
	rules := rulesByName()
	limited := &io.LimitedReader{R: text, N: maxPage + 1}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		end := max(bytes.IndexAny(line, "{ \t"), 0)
		switch found := rules[string(line[:end])]; {
		case found == nil:
		case found[0].figure >= TTFTWithin && !isWantedBucket(line):
		case found[0].figure == AdaptersAt:
			adapters.offer(line)
		case wanted.Len()+len(line) > maxWanted:
			return nil, fmt.Errorf("%w: the engine's own series take more than %d KiB", errHuge, maxWanted>>10)
		default:
			wanted.Write(line)
			wanted.WriteByte('\n')
		}
	}
	wanted.Write(adapters.line)
	switch err := lines.Err(); {
	case limited.N == 0:
		return nil, errHugePage
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("%w: a line has more than %d MiB", errHuge, maxLine>>20)
	default:
		return &wanted, err
	}
}

// latestLine keeps the set of adapters that ran last. vLLM never drops the others, so their number has no bound.
type latestLine struct {
	line []byte
	at   float64
}

func (l *latestLine) offer(line []byte) {
	fields := bytes.Fields(line[bytes.LastIndexByte(line, '}')+1:])
	if len(fields) == 0 || bytes.Contains(line, []byte(`running_lora_adapters=""`)) {
		return
	}
	if at, _ := strconv.ParseFloat(string(fields[0]), 64); at > l.at {
		l.line, l.at = append(append(l.line[:0], line...), '\n'), at
	}
}
