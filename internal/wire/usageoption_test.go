package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAskForUsage(t *testing.T) {
	for body, want := range map[string]string{
		` {"z":1.50,"seed":9007199254740993,"stream":true,"a":"\u00e9"}` + "\n":          ` {"z":1.50,"seed":9007199254740993,"stream":true,"a":"\u00e9","stream_options":{"include_usage":true}}` + "\n",
		`{"stream_options": {"other": 1, "include_usage": false}, "stream": true}`:       `{"stream_options": {"other": 1, "include_usage": true}, "stream": true}`,
		`{"stream":true,"stream_options":null}`:                                          `{"stream":true,"stream_options":{"include_usage":true}}`,
		`{"stream":true,"stream_options":{"include_usage":true}}`:                        "",
		`{"stream":true,"stream_options":"odd"}`:                                         "",
		`{"stream":true,"stream_options":{},"stream_options":{"include_usage":false}}`:   "",
		`{"stream":true,"stream_options":{"include_usage":false,"include_usage":false}}`: "",
		`{"stream":false}`:               "",
		`{"messages":[{"stream":true}]}`: "",
		`{"stream":true`:                 "",
		`{"stream":true,}`:               "",
		``:                               "",
	} {
		if got, _ := AskForUsage([]byte(body)); string(got) != want {
			t.Errorf("%s\n got %s\nwant %s", body, got, want)
		}
	}
}

func hide(t *testing.T, stream string) string {
	whole, err := io.ReadAll(HideUsage(strings.NewReader(stream)))
	split, splitErr := io.ReadAll(HideUsage(iotest.OneByteReader(strings.NewReader(stream))))
	if err != nil || splitErr != nil || !bytes.Equal(whole, split) {
		t.Fatalf("whole %q (%v), byte by byte %q (%v)", whole, err, split, splitErr)
	}
	return string(whole)
}

func TestHideUsage(t *testing.T) {
	const usage = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":1}}\n\n"
	before := "data: {\"choices\":[],\"prompt_filter_results\":[],\"usage\":null}\n\n: ping\n\n" +
		"data: {\"choices\":[{\"text\":\"" + strings.Repeat("a", 2*maxUsageEvent) + "\"}]}\n\n" +
		"data: {\"choices\":[{\"finish_reason\":\"stop\"}],\"usage\":{}}\n\n" +
		"data: {\"choices\":[],\"error\":{},\"usage\":{}}\n\n"
	const after = "data: [DONE]\n\ndata: cut"
	for _, end := range []string{"\n", "\r\n", "\r"} {
		ends := strings.NewReplacer("\n", end)
		if got, want := hide(t, ends.Replace(before+usage+after)), ends.Replace(before+after); got != want {
			t.Errorf("with %q, the stream ends in %q", end, got[len(got)-120:])
		}
	}
}

func TestHideUsagePassesEachEventBeforeReadingOn(t *testing.T) {
	const event = "data: {\"choices\":[{}]}\n\n: pi"
	buffer := make([]byte, 100)
	n, err := HideUsage(io.MultiReader(strings.NewReader(event), iotest.ErrReader(io.ErrClosedPipe))).Read(buffer)
	if string(buffer[:n]) != event || err != nil {
		t.Errorf("read %q, %v", buffer[:n], err)
	}
}

func FuzzAskForUsage(f *testing.F) {
	f.Add(`{"stream":true,"seed":9007199254740993,"stream_options":{"x":[1]}}`)
	f.Add(`{ "stream" : true, "stream_options" : null }`)
	parse := func(body []byte) (members map[string]any, err error) {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		return members, decoder.Decode(&members)
	}
	f.Fuzz(func(t *testing.T, body string) {
		edited, _ := AskForUsage([]byte(body))
		if edited == nil {
			return
		}
		want, err := parse([]byte(body))
		got, editedErr := parse(edited)
		if err != nil || editedErr != nil {
			t.Fatalf("edited %q into %q: %v, %v", body, edited, err, editedErr)
		}
		options, _ := want["stream_options"].(map[string]any)
		if options == nil {
			options = map[string]any{}
		}
		options["include_usage"], want["stream_options"] = true, options
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("edited %q into %q", body, edited)
		}
	})
}

func FuzzHideUsage(f *testing.F) {
	f.Add("data: {\"choices\":[{}]}\r\n\r\ndata:{\"usage\":{}}\n\ndata: [DONE]")
	f.Fuzz(func(t *testing.T, stream string) {
		if got := hide(t, stream); !strings.Contains(stream, `"usage"`) && got != stream {
			t.Fatalf("%q became %q", stream, got)
		}
	})
}
