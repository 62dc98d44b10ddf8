package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

type verdict struct{ state, advice, color string }

// verdicts are in rising order of concern. A verdict's code is its position, from 1.
func verdicts() []verdict {
	return []verdict{
		{"idle", "Idle: too little traffic to judge", "#808080"},
		{"learning", "Learning: no baseline yet", "blue"},
		{"healthy", "Healthy", "green"},
		{"saturated", "Saturated: overbooked by its own load", "orange"},
		{"contended", "Contended: slower than its load explains", "red"},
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
		words[strconv.Itoa(i+1)] = dashboard.ValueMappingResult{Text: new(text(v)), Color: new(v.color)}
	}
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: words}}}
}
