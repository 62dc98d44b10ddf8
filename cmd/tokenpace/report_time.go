package main

import (
	"cmp"
	"strings"
	"time"
	_ "time/tzdata" // small containers have no zone files

	"github.com/prometheus/common/model"
)

// parseWhen reads a time, which is in zone unless it names another, or a duration before now. Empty text is the zero time.
func parseWhen(flag, text string, now time.Time, zone *time.Location) (time.Time, error) {
	text = strings.TrimSpace(text)
	switch text {
	case "":
		return time.Time{}, nil
	case "now":
		return now, nil
	}
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago.Abs()), nil
	}
	if ago, err := model.ParseDuration(strings.TrimPrefix(text, "-")); err == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	for _, clock := range []string{"", "T15:04", "T15:04:05"} {
		for _, offset := range []string{"", "Z07:00", "Z0700"} {
			t, err := time.ParseInLocation(time.DateOnly+clock+offset, strings.ToUpper(strings.Replace(text, " ", "T", 1)), zone)
			if err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, usagef("%s %q is neither a time, such as 2026-03-02 or 2026-03-02T14:00, nor a duration, such as 168h or 7d",
		flag, text)
}

func parseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "local") {
		return time.Local, nil
	}
	offset := strings.TrimPrefix(strings.ToUpper(name), "UTC")
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse(layout, cmp.Or(offset, "Z")); err == nil {
			_, east := t.Zone()
			return time.FixedZone(strings.TrimSuffix(t.Format("UTCZ07:00"), "Z"), east), nil
		}
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, usagef("--timezone %q is not known: use a name such as Europe/Berlin, or an offset such as +05:30", name)
	}
	return zone, nil
}
