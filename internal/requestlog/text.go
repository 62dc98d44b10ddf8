package requestlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bufferBytes = 256 << 10
	// maxLineBytes is ten times a record with every gap that the format allows.
	maxLineBytes = 16 << 20
)

// plainText undoes gzip and UTF-16, which it knows by their first bytes, never by a file's name.
func plainText(raw io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(raw, bufferBytes)
	if head, _ := in.Peek(2); string(head) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("damaged gzip: %w", err)
		}
		in = bufio.NewReaderSize(unzipped, bufferBytes)
	}
	head, err := in.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for magic, format := range map[string]string{"\x28\xb5\x2f\xfd": "zstd", "\xfd7zX": "xz", "BZh9": "bzip2", "PK\x03\x04": "zip"} {
		if string(head) == magic {
			return nil, fmt.Errorf("it is compressed with %s: unpack it first (gzip is read as it is)", format)
		}
	}
	return bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), bufferBytes), nil
}

var errLongLine = fmt.Errorf("a line of more than %d MiB", maxLineBytes>>20)

// readLine returns the next line without its padding, in bounded memory. The
// last line comes with the error that ended the input.
func readLine(in *bufio.Reader) (line string, tooLong bool, err error) {
	// Rotation by copy and truncate can leave any number of NULs before the first line.
	const padding = " \t\r\n\x00\x1a\ufeff"
	var whole []byte
	for {
		part, err := in.ReadSlice('\n')
		if len(whole) == 0 {
			part = bytes.TrimLeft(part, "\x00")
		}
		more := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case tooLong || len(whole)+len(part) > maxLineBytes:
			whole, tooLong = nil, true
		case len(whole) == 0 && !more:
			whole = part
		default:
			whole = append(whole, part...)
		}
		if !more {
			if len(whole) > 2 && whole[0] == '{' && string(whole[len(whole)-2:]) == "}\n" {
				return string(whole[:len(whole)-1]), false, err
			}
			return string(bytes.Trim(whole, padding)), tooLong, err
		}
	}
}
