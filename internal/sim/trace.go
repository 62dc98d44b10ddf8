package sim

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// DataVariable is the environment variable that names the directory whose
// traces/ holds the public data.
const DataVariable = "TOKENPACE_TEST_DATA"

// Trace is a sequence of request sizes and arrivals. It is never empty.
type Trace []TraceEntry

// TraceEntry is one request of a Trace.
type TraceEntry struct {
	// Gap is the time since the previous arrival, in units of the trace's mean gap.
	Gap           float64
	Input, Output int
}

// Kind is a kind of traffic.
type Kind string

// The kinds of traffic in the Azure LLM inference traces of 2023
// (Azure/AzurePublicDataset, CC-BY-4.0; Patel et al., "Splitwise", ISCA 2024).
const (
	Conversation Kind = "conv" // prompts of about 1,000 tokens, replies of about 200
	Code         Kind = "code" // prompts of about 2,000 tokens, replies of about 30, in bursts
)

// OpenTrace reads the Azure trace from a data directory, or makes a Synthetic one if dir is "".
func OpenTrace(dir string, kind Kind) (Trace, error) {
	if dir == "" {
		return Synthetic(kind), nil
	}
	path := filepath.Join(dir, "traces", "azure-2023-"+string(kind)+".csv")
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = 3
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	trace, err := parseAzure(rows)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return trace, nil
}

func parseAzure(rows [][]string) (Trace, error) {
	var trace Trace
	var previous time.Time
	var total float64
	for i := 1; i < len(rows); i++ {
		at, timeErr := time.Parse(time.DateTime, rows[i][0])
		input, inputErr := strconv.Atoi(rows[i][1])
		output, outputErr := strconv.Atoi(rows[i][2])
		if err := errors.Join(timeErr, inputErr, outputErr); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		entry := TraceEntry{Input: input, Output: output}
		if i > 1 {
			entry.Gap = max(0, at.Sub(previous).Seconds())
		}
		trace = append(trace, entry)
		previous = at
		total += entry.Gap
	}
	if total == 0 {
		return nil, errors.New("a trace needs requests at two different times")
	}
	for i := range trace {
		trace[i].Gap *= float64(len(trace)) / total
	}
	return trace, nil
}

// Synthetic makes a trace with independent arrivals and log-normal sizes near those of the Azure trace.
func Synthetic(kind Kind) Trace {
	random := rand.New(rand.NewPCG(1, 2))
	size := func(median, spread, limit float64) int {
		return int(min(limit, 2+median*math.Exp(spread*random.NormFloat64())))
	}
	input, output := 850.0, 150.0
	if kind == Code {
		input, output = 1500, 18
	}
	trace := make(Trace, 10000)
	for i := range trace {
		trace[i] = TraceEntry{Gap: random.ExpFloat64(), Input: size(input, 0.8, 7500), Output: size(output, 0.85, 1000)}
	}
	return trace
}
