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
	"github.com/tokenpace/tokenpace/internal/labels"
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

// headerLabels bounds the values of each header label, as the pipeline does for models.
type headerLabels struct {
	list []HeaderLabel
	mu   sync.Mutex
	sets []*labels.Set
}

func newHeaderLabels(list []HeaderLabel, limit int, ttl time.Duration, forget func(label, value string)) *headerLabels {
	h := &headerLabels{list: list}
	for _, label := range list {
		h.sets = append(h.sets, labels.NewSet(limit, ttl, func(value string) { forget(label.Name, value) }))
	}
	return h
}

func (h *headerLabels) read(header http.Header) (values []string) {
	for _, label := range h.list {
		values = append(values, labels.Clean(header.Get(label.Header)))
	}
	return values
}

// hold gives the label for each value and keeps it until release. Only a request that was served earns one.
func (h *headerLabels) hold(values []string, served bool, now time.Time) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := slices.Clone(values)
	for i, value := range values {
		if value == "" {
			continue
		}
		if served {
			h.sets[i].Admit(value, now)
		}
		held[i] = h.sets[i].Hold(value)
	}
	return held
}

func (h *headerLabels) release(held []string, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, label := range held {
		h.sets[i].Release(label, now)
	}
}

func (h *headerLabels) expire(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, set := range h.sets {
		set.Expire(now)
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
