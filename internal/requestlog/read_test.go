package requestlog

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"

	"github.com/tokenpace/tokenpace/internal/request"
)

func fixture(t testing.TB) (text string, lines []string) {
	t.Helper()
	data, err := os.ReadFile("testdata/format1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(data), strings.Split(strings.TrimSpace(string(data)), "\n")
}

func objectsOf(ctx context.Context, source Source) (objects []string, summary Summary, err error) {
	sorted, err := source.Sort(ctx, func(buffer []byte, _ *request.Record, object string) ([]byte, error) {
		return append(buffer, object...), nil
	})
	if err != nil {
		return nil, Summary{}, err
	}
	defer sorted.Close()
	err = sorted.Each(ctx, "", func(_ Key, kept []byte) error { objects = append(objects, string(kept)); return nil })
	return objects, sorted.Summary, err
}

func fromStdin(text string) Source {
	return Source{Paths: []string{StdinPath}, Stdin: strings.NewReader(text)}
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func utf16(text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	out, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return out
}

func TestEveryFormReadsAsTheCleanFile(t *testing.T) {
	clean, lines := fixture(t)
	want := []string{lines[1], lines[0], lines[3], lines[2]}
	each := func(change func(string) string) (text string) {
		for _, line := range lines {
			text += change(line) + "\n"
		}
		return text
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, c := range map[string]struct {
		text    string
		skipped int64
		first   string
	}{
		"clean":              {text: clean},
		"no last newline":    {text: strings.TrimSpace(clean)},
		"gzip":               {text: zipped(clean)},
		"joined gzips":       {text: zipped(clean[:700]) + zipped(clean[700:])},
		"CRLF":               {text: crlf},
		"CR":                 {text: strings.ReplaceAll(clean, "\n", "\r")},
		"BOM on each line":   {text: each(func(l string) string { return "\ufeff" + l })},
		"PowerShell":         {text: utf16(crlf, unicode.LittleEndian, unicode.UseBOM)},
		"UTF-16 BE":          {text: utf16(clean, unicode.BigEndian, unicode.UseBOM)},
		"gzipped UTF-16":     {text: zipped(utf16(crlf, unicode.LittleEndian, unicode.UseBOM))},
		"blank lines":        {text: each(func(l string) string { return "\n \t\r\n" + l })},
		"copy and truncate":  {text: strings.Repeat("\x00", maxLineBytes+5) + clean},
		"array on one line":  {text: "[" + strings.Join(lines, ",") + "]"},
		"kubectl":            {text: each(func(l string) string { return "[pod/a/tokenpace] 2026-03-02T09:00:00Z " + l })},
		"braces in a prefix": {text: each(func(l string) string { return `{app="x"} ` + l })},
		"Docker's own file":  {text: each(func(l string) string { return `{"log":` + strconv.Quote(l+"\n") + `,"stream":"stdout"}` })},
		"torn last line":     {clean + lines[1][:400], 1, "line 5 of stdin: JSON that is cut short"},
		"torn, then resumed": {lines[1][:90] + clean, 1, "line 1 of stdin: JSON that is cut short"},
		"gzip cut short":     {zipped(clean)[:len(zipped(clean))-4], 1, "gzip data is cut short"},
		"endless line":       {strings.Repeat("x", maxLineBytes+1) + "\n" + clean, 1, "more than 16 MiB"},
		"other log lines":    {each(func(l string) string { return l + "\nlevel=INFO msg=up\n" + `{"level":"INFO"}` }), 8, "line 2 of stdin"},
	} {
		t.Run(name, func(t *testing.T) {
			got, summary, err := objectsOf(t.Context(), fromStdin(c.text))
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %q, %v", got, err)
			}
			if summary.Records != 4 || summary.SkippedLines != c.skipped || !strings.Contains(summary.FirstSkipped, c.first) {
				t.Errorf("got %+v, want %d skipped and %q", summary, c.skipped, c.first)
			}
		})
	}
}

func TestFilesInAnyOrderWithOverlap(t *testing.T) {
	_, lines := fixture(t)
	var paths []string
	for i, part := range [][]string{{lines[3], lines[2], lines[2]}, {lines[0], lines[1], lines[2]}} {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprint(i)))
		if err := os.WriteFile(paths[i], []byte(strings.Join(part, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		got, summary, err := objectsOf(t.Context(), Source{Paths: paths})
		if want := []string{lines[1], lines[0], lines[3], lines[2], lines[2]}; err != nil || !slices.Equal(got, want) || summary.Duplicates != 1 {
			t.Errorf("got %q, %+v, %v", got, summary, err)
		}
		slices.Reverse(paths)
	}
}

func TestDamageIsNamedEvenAfterOtherLines(t *testing.T) {
	clean, lines := fixture(t)
	_, summary, err := objectsOf(t.Context(), fromStdin("starting\n"+clean+lines[0][:50]))
	if warnings := strings.Join(summary.Warnings(), "\n"); err != nil || !strings.Contains(warnings, "2 lines, the first at line 1") || !strings.Contains(warnings, "line 6") {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestLinesKeepTheirNumbersAcrossBatches(t *testing.T) {
	clean, _ := fixture(t)
	const copies = batchLines * batchesAhead
	_, summary, err := objectsOf(t.Context(), fromStdin(strings.Repeat(clean, copies)+"oops\n"+clean))
	if err != nil || summary.Records != 4*copies+4 || !strings.HasPrefix(summary.FirstSkipped, fmt.Sprintf("line %d ", 4*copies+1)) {
		t.Errorf("got %+v, %v", summary, err)
	}
}

func TestNoRecordsIsAnErrorThatSaysWhy(t *testing.T) {
	for want, source := range map[string]Source{
		"it is empty":          fromStdin("\n\n"),
		"not a JSON object":    fromStdin("a,b\n1,2\n"),
		"jq -c":                fromStdin("{\n \"v\": 1\n}\n"),
		"not a request record": fromStdin(`{"time":"2026-01-01T00:00:00Z","state":"idle"}`),
		"newer tokenpace":      fromStdin("hello\n" + `{"v":2,"start":1}`),
		"zstd":                 fromStdin("\x28\xb5\x2f\xfd...."),
		"is a directory":       {Paths: []string{"testdata"}},
		"no such file":         {Paths: []string{"testdata/format1.jsonl", "missing"}},
	} {
		if _, _, err := objectsOf(t.Context(), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadStopsWithItsContext(t *testing.T) {
	clean, _ := fixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	stdin, follower := io.Pipe()
	defer follower.Close()
	go func() {
		_, _ = io.WriteString(follower, clean)
		cancel()
	}()
	if _, _, err := objectsOf(ctx, Source{Paths: []string{StdinPath}, Stdin: stdin}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	clean, lines := fixture(f)
	for _, seed := range []string{clean, zipped(clean), utf16(clean, unicode.LittleEndian, unicode.UseBOM), lines[1][:90] + lines[0], `{"log":"{}"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		objects, summary, err := objectsOf(t.Context(), fromStdin(text))
		if err == nil && (len(objects) == 0 || summary.Records != int64(len(objects))) {
			t.Fatalf("%d objects, and %+v", len(objects), summary)
		}
		for _, object := range objects {
			rec, err := Decode(object)
			if err != nil {
				t.Fatal(err)
			}
			rec.PhaseSource = request.PhasesEstimated
			if again := AppendWithPhases(nil, object, rec); !gjson.ValidBytes(again) {
				t.Fatalf("rewritten as %s", again)
			}
		}
	})
}

func TestAFileWithNoRecordsDoesNotStopTheOthers(t *testing.T) {
	for content, warning := range map[string]string{"": "", zipped(""): "", "level=INFO msg=up\n": "newest has no records"} {
		newest := filepath.Join(t.TempDir(), "newest")
		if err := os.WriteFile(newest, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, summary, err := objectsOf(t.Context(), Source{Paths: []string{newest, "testdata/format1.jsonl"}})
		warnings := strings.Join(summary.Warnings(), "\n")
		if err != nil || summary.Records != 4 || !strings.Contains(warnings, warning) || (warning == "" && warnings != "") {
			t.Errorf("%q: got %+v, %v", content, summary, err)
		}
	}
}

func TestUTF16WithNoByteOrderMarkIsNamed(t *testing.T) {
	clean, _ := fixture(t)
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		_, _, err := objectsOf(t.Context(), fromStdin(utf16(clean, order, unicode.IgnoreBOM)))
		if err == nil || !strings.Contains(err.Error(), "UTF-16 with no byte order mark") {
			t.Errorf("got %v", err)
		}
	}
}
