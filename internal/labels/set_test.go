package labels

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"org/model:8b":                 "org/model:8b",
		"a\xffb\nc":                    "a\uFFFDb\uFFFDc",
		"x" + strings.Repeat("é", 200): "x" + strings.Repeat("é", 99),
		strings.Repeat("\xff", 200):    strings.Repeat("\uFFFD", 66),
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestOnlyAWeakValueLosesItsPlace(t *testing.T) {
	now := time.Unix(1e9, 0)
	var dropped []string
	s := NewSet(3, time.Hour, func(value string) { dropped = append(dropped, value) })
	use := func(value string, times int) (label string) {
		for range times {
			s.Admit(value, now)
			label = s.Hold(value)
			s.Release(label, now)
		}
		return label
	}
	use("regular", 3)
	s.Admit("in flight", now)
	s.Hold("in flight")
	use("once", 1)
	if use("new", 2) != Other || use("new", 1) != "new" || use("another", 9) != Other {
		t.Error("a value must come three times, and then displaces only one that came less often")
	}
	now = now.Add(displaceAfter)
	if use("new", 1); use("another", 1) != "another" {
		t.Error("a quiet value must make room")
	}
	use("new", 1)
	now = now.Add(time.Minute)
	use("new", 1)
	s.Expire(now.Add(time.Hour - time.Second))
	if want := []string{"once", "regular", "another"}; !slices.Equal(dropped, want) {
		t.Errorf("dropped %q, want %q", dropped, want)
	}
}
