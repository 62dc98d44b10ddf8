package logfile

import (
	"slices"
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
