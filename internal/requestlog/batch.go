package requestlog

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"iter"
	"sync"
)

const (
	batchLines = 1024
	batchBytes = 512 << 10
	// batchesAhead are parsed, each by a goroutine, while another is read or used.
	batchesAhead = 4
)

// parsedLine is a line of a log and what it holds.
type parsedLine struct {
	text  string
	found []entry
	fault error
}

type batch struct {
	lines  []parsedLine
	parsed sync.WaitGroup
}

// parsedLines yields each line in order, and stores the error that ended the input.
func parsedLines(in *bufio.Reader, ended *error) iter.Seq[*parsedLine] {
	return func(yield func(*parsedLine) bool) {
		var ahead []*batch
		for *ended == nil || len(ahead) > 0 {
			for *ended == nil && len(ahead) < batchesAhead {
				b := &batch{}
				*ended = b.read(in)
				b.parsed.Go(b.parse)
				ahead = append(ahead, b)
			}
			b := ahead[0]
			ahead = ahead[1:]
			b.parsed.Wait()
			for i := range b.lines {
				if !yield(&b.lines[i]) {
					return
				}
			}
		}
	}
}

func (b *batch) read(in *bufio.Reader) error {
	b.lines = make([]parsedLine, 0, batchLines)
	for size := 0; len(b.lines) < batchLines && size < batchBytes; {
		text, tooLong, err := readLine(in)
		line := parsedLine{text: text}
		if tooLong {
			line.fault = errLongLine
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			line.fault, err = errors.New("the gzip data is cut short"), io.EOF
		}
		b.lines, size = append(b.lines, line), size+len(text)
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) parse() {
	for i := range b.lines {
		if line := &b.lines[i]; line.text != "" {
			var fault error
			line.found, fault = parseLine(nil, line.text)
			line.fault = cmp.Or(line.fault, fault)
		}
	}
}
