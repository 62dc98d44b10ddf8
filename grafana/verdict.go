package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

type verdict struct{ state, advice string }

// verdicts are in rising order of concern. A verdict's code is its position, from 1.
func verdicts() []verdict {
	return []verdict{
		{"idle", "Idle: nothing to judge by"},
		{"learning", "Learning: no baseline yet"},
		{"healthy", "Healthy"},
		{"degraded", "Degraded: each request has become dearer"},
		{"saturated", "Saturated: overbooked by its own load"},
		{"contended", "Contended: slower than its load explains"},
		{"failing", "Failing: requests end in errors or are refused"},
	}
}

// worstVerdict gives the code of the verdict of most concern in each group.
func worstVerdict(by string) string {
	var codes []string
	for i, v := range verdicts() {
		codes = append(codes, fmt.Sprintf("%s * %d", ofModel("tokenpace_capacity_state", `state="`+v.state+`"`), i+1))
	}
	return aggregate("max", by, strings.Join(codes, " or "))
}

// verdictWords maps each code to a text and a color.
func verdictWords(text func(verdict) string) []dashboard.ValueMapping {
	words := map[string]dashboard.ValueMappingResult{}
	for i, v := range verdicts() {
		words[strconv.Itoa(i+1)] = dashboard.ValueMappingResult{Text: new(text(v)), Color: new(stateColors()[v.state])}
	}
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: words}}}
}
