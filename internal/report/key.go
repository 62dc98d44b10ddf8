package report

import (
	"cmp"
	"strings"

	"github.com/tokenpace/tokenpace/internal/ui"
)

// part is the value that sets a group apart from the others of its model and upstream.
func (k Key) part() string { return cmp.Or(k.Instance, k.BaselineID, k.Label) }

// whole is the group that the key is a part of.
func (k Key) whole() Key { return Key{Model: k.Model, Upstream: k.Upstream, Probe: k.Probe} }

func (k Key) String() string {
	name := ui.Name(k.Model)
	if k.Upstream != "" {
		name += " on " + k.Upstream
	}
	if part := k.part(); k.Upstream == "" && k.Instance != "" {
		name += " on " + part
	} else if part != "" {
		name += ", " + part
	}
	if k.Probe {
		name += " (probes)"
	}
	return name
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Model, other.Model), cmp.Compare(k.Upstream, other.Upstream),
		cmp.Compare(k.whole().String(), other.whole().String()), ui.CompareNames(k.part(), other.part()))
}

// ListKeys names groups in a message.
func ListKeys(keys []Key) string {
	var names []string
	for _, key := range keys {
		names = append(names, key.String())
	}
	return strings.Join(names, "; ")
}

// name names a model at an origin, with as much of the origin as tells it from the others in the report.
func (r *Report) name(at modelAt) string {
	key := Key{Model: at.model, Upstream: at.Upstream}
	var parts []string
	if r.severalInstances || at.Upstream == "" {
		parts = append(parts, at.Instance)
	}
	key.Instance = strings.Trim(strings.Join(append(parts, at.BaselineID), ", "), ", ")
	return key.String()
}
