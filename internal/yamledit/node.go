package yamledit

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Get follows keys through mappings, and gives nil where there is none. As in
// Kubernetes, the last of a repeated key counts, and `<<` supplies missing keys.
func Get(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		node = lookUp(node, key)
	}
	return node
}

func lookUp(mapping *yaml.Node, key string) (found *yaml.Node) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		name, value := mapping.Content[i], mapping.Content[i+1]
		if name.Value == key {
			return value
		}
		if name.Tag == "!!merge" {
			for _, merged := range append([]*yaml.Node{value}, Items(value)...) {
				if found == nil {
					found = lookUp(merged, key)
				}
			}
		}
	}
	return found
}

// Value is the text of the scalar under keys, or "".
func Value(node *yaml.Node, keys ...string) string {
	node = Get(node, keys...)
	if IsNull(node) || node.Kind != yaml.ScalarNode {
		return ""
	}
	return node.Value
}

// Items is the content of the sequence under keys, or nil.
func Items(node *yaml.Node, keys ...string) []*yaml.Node {
	node = Get(node, keys...)
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// IsNull is true of a missing node too.
func IsNull(node *yaml.Node) bool { return node == nil || node.Tag == "!!null" }

// String makes a scalar that is quoted where it would read as something else.
func String(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// Int makes a number.
func Int(value int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: strconv.Itoa(value)}
}

// Mapping makes one from keys and values in turn.
func Mapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Content: content}
}

// Sequence makes a list.
func Sequence(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Content: items}
}

// Assign gives node another value, and keeps its comments.
func Assign(node, value *yaml.Node) {
	node.Kind = value.Kind
	node.Tag = value.Tag
	node.Style = value.Style
	node.Value = value.Value
	node.Content = value.Content
}

// Delete takes child out of a sequence, or out of a mapping together with its key.
func Delete(parent, child *yaml.Node) {
	if i := slices.Index(parent.Content, child); i >= 0 {
		parent.Content = slices.Delete(parent.Content, i+1-entrySize(parent), i+1)
	}
}

func entrySize(collection *yaml.Node) int {
	if collection.Kind == yaml.MappingNode {
		return 2
	}
	return 1
}

// Equal compares data and order, not style.
func Equal(a, b *yaml.Node) bool {
	for _, node := range []**yaml.Node{&a, &b} {
		if (*node).Kind == yaml.AliasNode {
			*node = (*node).Alias
		}
	}
	return a.Kind == b.Kind && a.Tag == b.Tag && (a.Value == b.Value || IsNull(a)) && slices.EqualFunc(a.Content, b.Content, Equal)
}

// Walk visits node and all below it, parents first.
func Walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		Walk(child, visit)
	}
}

// Checkpoint returns a function that takes back all later edits below node.
func Checkpoint(node *yaml.Node) (restore func()) {
	saved := map[*yaml.Node]yaml.Node{}
	Walk(node, func(n *yaml.Node) {
		state := *n
		state.Content = slices.Clone(n.Content)
		saved[n] = state
	})
	return func() {
		for n, state := range saved {
			*n = state
		}
	}
}
