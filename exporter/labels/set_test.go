package labels

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"org/model:8b":                 "org/model:8b",
		"a\xffb\nc":                    "a\uFFFDb\uFFFDc",
		"a\u202Eb\u2066c\u2028":        "a\uFFFDb\uFFFDc\uFFFD",
		"نام\u200Cمدل":                 "نام\u200Cمدل",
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
	use := func(value string, times int) string { return useAt(s, value, times, now) }
	use("regular", 3)
	s.Admit("in flight", now)
	s.Hold("in flight")
	use("once", 1)
	if use("new", 2) != Other || use("new", 1) != "new" || use("another", 6) != Other {
		t.Error("a value must come three times, and then displaces only one that came less than half as often")
	}
	now = now.Add(quietAfter)
	use("new", 1)
	if use("another", 1) != "another" {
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

func useAt(s *Set, value string, times int, now time.Time) (label string) {
	for range times {
		s.Admit(value, now)
		label = s.Hold(value)
		s.Release(label, now)
	}
	return label
}

func TestNamesThatCameAFewTimesGiveWayToABusyOne(t *testing.T) {
	now := time.Unix(1e9, 0)
	for _, uses := range []int{4, 100} {
		s := NewSet(32, time.Hour, func(string) {})
		for i := range 32 {
			useAt(s, fmt.Sprint("made-up-", i), uses, now)
		}
		if useAt(s, "real", 2*uses+1, now) != "real" {
			t.Errorf("32 names of %d uses keep out one of %d", uses, 2*uses+1)
		}
	}
}

func TestAFloodOfNamesDoesNotWipeOutACandidate(t *testing.T) {
	now := time.Unix(1e9, 0)
	s := NewSet(1, time.Hour, func(string) {})
	useAt(s, "made-up", 10, now)
	var label string
	for i := range 21 * 400 {
		now = now.Add(time.Microsecond)
		useAt(s, fmt.Sprint(i), 1, now)
		if i%400 == 0 {
			label = useAt(s, "real", 1, now)
		}
	}
	if label != "real" || len(s.candidates) > maxCandidates {
		t.Errorf("label %q with %d candidates", label, len(s.candidates))
	}
}

func TestValuesThatAreUsedAlikeDoNotTakeTurns(t *testing.T) {
	now := time.Unix(1e9, 0)
	s := NewSet(4, time.Hour, func(value string) { t.Fatalf("%s lost its series", value) })
	for i := range 5000 {
		useAt(s, fmt.Sprint(i%8), 1, now.Add(time.Duration(i)*time.Second))
	}
}
