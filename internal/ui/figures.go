// Package ui is what the status page, the report and the messages share: figures as text, tables and SVG charts.
package ui

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Missing stands for a figure that was not observed.
const Missing = "-"

// Number writes three significant digits, or all of those before the point.
func Number(n float64) string {
	if n == 0 {
		return "0"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'e', 2, 64), 64)
	decimals := min(max(2-int(math.Floor(math.Log10(math.Abs(rounded)))), 0), 3)
	return strconv.FormatFloat(n, 'f', decimals, 64)
}

// Seconds writes a latency in ms or s.
func Seconds(s float64) string {
	if s < 0.9995 {
		return Number(s*1000) + " ms"
	}
	return Number(s) + " s"
}

// SignedSeconds writes a change of a latency.
func SignedSeconds(s float64) string {
	if s < 0 {
		return "−" + Seconds(-s)
	}
	return "+" + Seconds(s)
}

// Ratio writes a factor.
func Ratio(r float64) string { return fmt.Sprintf("%.2f×", r) }

// Percent writes a share, and never rounds it to all or nothing.
func Percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share > 0.999 && share < 1:
		return ">99.9%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*share), ".0") + "%"
}

// Maybe writes a figure that may not have been observed.
func Maybe(figure *float64, format func(float64) string) string {
	if figure == nil {
		return Missing
	}
	return format(*figure)
}

// Count writes a whole number that is not negative, in groups of three digits.
func Count[T int | int64](n T) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Plural writes a count and its noun.
func Plural[T int | int64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

// Span writes a length of time in its two largest units.
func Span(d time.Duration) string {
	pair := func(count, per int64, large, small string) string {
		if count%per == 0 {
			return fmt.Sprintf("%d %s", count/per, large)
		}
		return fmt.Sprintf("%d %s %d %s", count/per, large, count%per, small)
	}
	seconds := int64(max(d, 0).Round(time.Second) / time.Second)
	switch {
	case seconds < 60:
		return fmt.Sprintf("%d s", seconds)
	case seconds < 3600:
		return pair(seconds, 60, "min", "s")
	case seconds < 2*86400:
		return pair(seconds/60, 60, "h", "min")
	}
	return pair(seconds/3600, 24, "d", "h")
}

// Name writes a name that a client may have left out.
func Name(name string) string {
	if name == "" {
		return "(unnamed)"
	}
	return name
}

// Clock writes an instant's hour and minute, as InZone does.
func Clock(t time.Time) string { return InZone(t, "15:04") }

// InZone writes an instant, and its zone if that has a name.
func InZone(t time.Time, layout string) string {
	if name, _ := t.Zone(); name == "" {
		return t.Format(layout)
	}
	return t.Format(layout + " MST")
}

// Sentence makes a sentence of a clause.
func Sentence(clause string) string {
	if clause == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(first)) + clause[size:] + "."
}

// Mean writes a count that may be a mean: whole from ten on, and below that with a decimal unless it is 0.
func Mean(n float64) string {
	if n >= 9.95 {
		return Count(int64(math.Round(n)))
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0")
}

// List writes "a, b and c".
func List(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	last := len(items) - 1
	return strings.Join(items[:last], ", ") + " and " + items[last]
}

// CompareNames orders names as people do, with gpu-2 before gpu-10.
func CompareNames(a, b string) int {
	digits := func(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }
	for x, y := a, b; x != "" && y != ""; {
		i, j := digits(x), digits(y)
		if i == 0 || j == 0 {
			i, j = 1, 1
		}
		if order := cmp.Or(i-j, strings.Compare(x[:i], y[:j])); order != 0 {
			return order
		}
		x, y = x[i:], y[j:]
	}
	return len(a) - len(b)
}
