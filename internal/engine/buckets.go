package engine

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const ttftBuckets = 10

// ttftBounds are the buckets of TTFT that are read, in seconds: those of vLLM, SGLang and TensorRT-LLM that lie near likely objectives.
func ttftBounds() [ttftBuckets]float64 {
	return [...]float64{0.2, 0.25, 0.4, 0.5, 1, 2, 2.5, 4, 5, 10}
}

// BucketPattern matches the label le of those buckets, and a series that has none.
func BucketPattern() string {
	pattern := ""
	for _, bound := range ttftBounds() {
		pattern += "|" + regexp.QuoteMeta(strconv.FormatFloat(bound, 'f', -1, 64))
		if bound == math.Trunc(bound) {
			pattern += `(\.0)?`
		}
	}
	return pattern
}

// bucketRules reads the buckets of the histogram that gives the engine's TTFT.
func (e *Engine) bucketRules() (rules []rule) {
	i := slices.IndexFunc(e.rules, func(r rule) bool { return r.figure == TTFTCount })
	if i < 0 {
		return nil
	}
	name := strings.TrimSuffix(e.rules[i].name, "_count") + "_bucket"
	for place := range ttftBuckets {
		isBound := func(l Labels) bool { return placeOfBound(l["le"]) == place }
		rules = append(rules, rule{name: name, figure: TTFTWithin + Figure(place), when: isBound})
	}
	return rules
}

// placeOfBound is −1 for a bucket that is not read.
func placeOfBound(text string) int {
	bound, _ := strconv.ParseFloat(text, 64)
	bounds := ttftBounds()
	return slices.Index(bounds[:], bound)
}

func isWantedBucket(line []byte) bool {
	for _, opening := range []string{`{le="`, `,le="`} {
		if _, rest, found := bytes.Cut(line, []byte(opening)); found {
			bound, _, _ := bytes.Cut(rest, []byte(`"`))
			return placeOfBound(string(bound)) >= 0
		}
	}
	return false
}

// lateFirstTokens counts those that took longer than an objective. Of the bucket that holds the
// objective, half count if the sum puts their mean beyond it. With no buckets, that one is all there is.
func (c *change) lateFirstTokens(objective float64) float64 {
	var late, unsure, below, counted float64
	unsureSeconds := c.increase[TTFTSum]
	take := func(bound, within float64) {
		count := max(within-counted, 0)
		// The last bucket has no middle, and is taken to reach to three times its start.
		middle := (below + min(bound, max(3*below, 10))) / 2
		switch {
		case below >= objective:
			late, unsureSeconds = late+count, unsureSeconds-count*middle
		case bound <= objective:
			unsureSeconds -= count * middle
		default:
			unsure = count
		}
		below, counted = bound, max(within, counted)
	}
	for place, bound := range ttftBounds() {
		if f := TTFTWithin + Figure(place); c.now.Has(f) {
			take(bound, c.increase[f])
		}
	}
	take(math.Inf(1), c.increase[TTFTCount])
	if unsureSeconds > unsure*objective {
		late += unsure / 2
	}
	return late
}
