package sidecar

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/exporter/labels"
)

// HeaderLabel is an extra label whose value comes from a request header.
type HeaderLabel struct{ Name, Header string }

// checkHeaderLabels returns the labels' names.
func checkHeaderLabels(list []HeaderLabel) (names []string, err error) {
	validName := regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]*$`)
	credential := regexp.MustCompile(`(?i)authorization|cookie|api-?key|secret|password|token$`)
	taken := []string{"job", "instance", "le", "quantile"}
	for _, m := range exporter.Catalogue() {
		taken = append(taken, m.Labels...)
	}
	for _, label := range list {
		switch {
		case !validName.MatchString(label.Name):
			return nil, fmt.Errorf("%q is no label name: use letters, digits and _", label.Name)
		case slices.Contains(taken, label.Name) || slices.Contains(names, label.Name):
			return nil, fmt.Errorf("the name %q is already in use", label.Name)
		case label.Header == "" || strings.ContainsAny(label.Header, " :"):
			return nil, fmt.Errorf("%q is no header name", label.Header)
		case credential.MatchString(label.Header):
			return nil, fmt.Errorf("the header %s carries a credential, which is never recorded", label.Header)
		}
		names = append(names, label.Name)
	}
	return names, nil
}

// headerLabels bounds the values of each header label, as the pipeline does for
// models. It bounds their combinations too, to the sum of those limits.
type headerLabels struct {
	list []HeaderLabel
	mu   sync.Mutex
	sets []*labels.Set
	// combinations is nil for a single label, whose values are its combinations.
	combinations *labels.Set
}

// separator joins a combination. No cleaned value holds it.
const separator = "\x00"

func newHeaderLabels(list []HeaderLabel, limit int, ttl time.Duration, forget func(labels map[string]string)) *headerLabels {
	h := &headerLabels{list: list}
	for _, label := range list {
		h.sets = append(h.sets, labels.NewSet(limit, ttl, func(value string) { forget(map[string]string{label.Name: value}) }))
	}
	if len(list) > 1 {
		h.combinations = labels.NewSet(limit*len(list), ttl, func(joined string) {
			match := map[string]string{}
			for i, value := range strings.Split(joined, separator) {
				match[list[i].Name] = value
			}
			forget(match)
		})
	}
	return h
}

func (h *headerLabels) read(header http.Header) (values []string) {
	for _, label := range h.list {
		values = append(values, labels.Clean(header.Get(label.Header)))
	}
	return values
}

// with calls count with the label for each value, and keeps those from being forgotten
// meanwhile. Only a request that was served earns a label.
func (h *headerLabels) with(values []string, served bool, now time.Time, count func(held []string)) {
	if len(h.list) == 0 {
		count(nil)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	use := func(set *labels.Set, value string) string {
		if served {
			set.Admit(value, now)
		}
		label := set.Hold(value)
		set.Release(label, now)
		return label
	}
	held, named := slices.Clone(values), false
	for i, value := range values {
		if value != "" {
			held[i] = use(h.sets[i], value)
			named = true
		}
	}
	rest := slices.Repeat([]string{labels.Other}, len(held))
	// Requests with no header at all, and the rest, always have their series.
	if h.combinations != nil && named && !slices.Equal(held, rest) && use(h.combinations, strings.Join(held, separator)) == labels.Other {
		held = rest
	}
	count(held)
}

func (h *headerLabels) expire(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, set := range h.sets {
		set.Expire(now)
	}
	if h.combinations != nil {
		h.combinations.Expire(now)
	}
}

func (h *headerLabels) forLog(values []string) (byName map[string]string) {
	for i, value := range values {
		if value == "" {
			continue
		}
		if byName == nil {
			byName = map[string]string{}
		}
		byName[h.list[i].Name] = value
	}
	return byName
}
