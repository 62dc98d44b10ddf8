package wire

import (
	"bytes"
	"mime"
	"strconv"
	"strings"
)

// formScanner finds the model and stream fields of a multipart form, which is
// pushed to it. The standard reader pulls, and would need a goroutine for each upload.
type formScanner struct {
	delimiter []byte
	// line is the start of the current line; the rest of it is of no interest.
	line      []byte
	inHeaders bool
	// field is where the part's first line goes, if it is wanted.
	field         *string
	model, stream string
}

// maxFormLine holds a boundary, a Content-Disposition up to the field's name, or a model's name.
const maxFormLine = 256

// newFormScanner returns nil unless the content type is that of a multipart form.
func newFormScanner(contentType string) *formScanner {
	const prefix = "multipart/"
	if len(contentType) < len(prefix) || !strings.EqualFold(contentType[:len(prefix)], prefix) {
		return nil
	}
	_, parameters, err := mime.ParseMediaType(contentType)
	if err != nil {
		return nil
	}
	return &formScanner{delimiter: []byte("--" + parameters["boundary"])}
}

func (f *formScanner) write(p []byte) {
	for len(p) > 0 {
		piece, rest, ended := bytes.Cut(p, []byte("\n"))
		f.line = append(f.line, piece[:min(len(piece), maxFormLine-len(f.line))]...)
		p = rest
		if ended {
			f.readLine(bytes.TrimRight(f.line, " \t\r"))
			f.line = f.line[:0]
		}
	}
}

func (f *formScanner) readLine(line []byte) {
	switch {
	case bytes.Equal(line, f.delimiter):
		f.inHeaders, f.field = true, nil
	case f.inHeaders && len(line) == 0:
		f.inHeaders = false
	case f.inHeaders:
		name, content, _ := strings.Cut(string(line), ":")
		if !strings.EqualFold(name, "Content-Disposition") {
			return
		}
		switch _, parameters, _ := mime.ParseMediaType(content); parameters["name"] {
		case "model":
			f.field = &f.model
		case "stream":
			f.field = &f.stream
		}
	case f.field != nil:
		*f.field, f.field = string(line), nil
	}
}

func (f *formScanner) fill(req *Request) {
	if f.model != "" {
		req.Model = f.model
	}
	req.Stream, _ = strconv.ParseBool(f.stream)
}
