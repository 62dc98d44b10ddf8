package requestlog

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"
)

func FuzzMembersAgreeWithGJSON(f *testing.F) {
	for _, seed := range []string{`{}`, ` { "a\"" : "\\" , "b":[1, {"c":"]}"}] ,"d":-1e3 }`, "{\"a\":\tnull\n,\"\":{}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, object string) {
		if !gjson.Valid(object) || !gjson.Parse(object).IsObject() {
			t.Skip()
		}
		var got, want []string
		eachMember(object, func(key, value string) { got = append(got, key, value) })
		for key, value := range gjson.Parse(object).ForEach {
			want = append(want, key.Raw, value.Raw)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func FuzzParseNumber(f *testing.F) {
	for _, seed := range []string{"0", "0.1", "123456.78901234", "0.30000000000000004", "999999999999999", "1e3", "-2.5", "1.2.3", ".", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseNumber(text)
		if want, wantErr := strconv.ParseFloat(text, 64); math.Float64bits(got) != math.Float64bits(want) || (err == nil) != (wantErr == nil) {
			t.Errorf("%q is %v, %v; want %v, %v", text, got, err, want, wantErr)
		}
	})
}
