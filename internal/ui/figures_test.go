package ui

import (
	"slices"
	"testing"
	"time"
)

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Seconds(0), "0 ms"},
		{Seconds(1.0 / 713), "1.40 ms"},
		{Seconds(0.09996), "100 ms"},
		{Seconds(0.9996), "1.00 s"},
		{Seconds(1234.4), "1234 s"},
		{Percent(0.99999), ">99.9%"},
		{Percent(0.00001), "<0.1%"},
		{Percent(1), "100%"},
		{Percent(0.125), "12.5%"},
		{Plural(1234567, "line"), "1,234,567 lines"},
		{Plural(1, "line"), "1 line"},
		{Span(59600 * time.Millisecond), "1 min"},
		{Span(90 * time.Minute), "1 h 30 min"},
		{Span(75 * time.Hour), "3 d 3 h"},
		{Maybe(nil, Ratio), Missing},
		{Maybe(new(1.5), Ratio), "1.50×"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestTableAlignsFiguresToTheRight(t *testing.T) {
	table := NewTable("<Model", "p50")
	table.Add("é", "1.00×")
	if got, want := table.Text(" "), " Model    p50\n é      1.00×\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNamesAreInNaturalOrder(t *testing.T) {
	want := []string{"10.0.0.2:8000", "10.0.0.10:8000", "gpu", "gpu-2", "gpu-2-a", "gpu-10", "gpu-a"}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, CompareNames)
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
