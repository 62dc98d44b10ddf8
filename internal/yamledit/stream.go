// Package yamledit changes YAML documents and leaves the rest of their text as it was.
// Callers edit a tree of nodes, and only the differences are written into the text.
package yamledit

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxAliasedNodes stops an alias that holds itself, or aliases that multiply.
const maxAliasedNodes = 200_000

// Stream is a text of YAML documents. JSON is one too.
type Stream struct {
	// Documents may be edited freely. Each alias in them is a copy of its anchor, so that one can change without the other.
	Documents []*yaml.Node

	text   string
	parsed []*yaml.Node
	// origins leads from a node of Documents to the one in parsed that it copies, and copies back.
	origins, copies map[*yaml.Node]*yaml.Node
	aliasedNodes    int
}

// Parse reads a stream.
func Parse(text string) (*Stream, error) {
	s := &Stream{text: text, origins: map[*yaml.Node]*yaml.Node{}, copies: map[*yaml.Node]*yaml.Node{}}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return s, nil
		} else if err != nil {
			return nil, err
		}
		s.parsed = append(s.parsed, document)
		s.Documents = append(s.Documents, s.expand(document, false))
		if s.aliasedNodes > maxAliasedNodes {
			return nil, errors.New("yaml: an alias holds itself, or expands to too much")
		}
	}
}

func (s *Stream) expand(node *yaml.Node, aliased bool) *yaml.Node {
	copied := *node
	if aliased {
		s.aliasedNodes++
	}
	switch {
	case s.aliasedNodes > maxAliasedNodes:
	case node.Kind == yaml.AliasNode:
		copied = *s.expand(node.Alias, true)
	default:
		copied.Anchor = ""
		copied.Content = make([]*yaml.Node, len(node.Content))
		for i, child := range node.Content {
			copied.Content[i] = s.expand(child, aliased)
		}
	}
	if !aliased {
		s.origins[&copied], s.copies[node] = node, &copied
	}
	return &copied
}

// Text returns the edited stream. Where an edit cannot be fitted into the text, the
// stream is written anew, with its order and comments but not its spacing, and exact is false.
func (s *Stream) Text() (text string, exact bool, err error) {
	splicer := newSplicer(s)
	for _, document := range s.Documents {
		splicer.node(document, false)
	}
	text = splicer.result()
	if again, err := Parse(text); err == nil && slices.EqualFunc(again.Documents, s.Documents, Equal) {
		return text, true, nil
	}
	text, err = encode(s.Documents...)
	return text, false, err
}

func encode(nodes ...*yaml.Node) (string, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, node := range nodes {
		if err := encoder.Encode(node); err != nil {
			return "", err
		}
	}
	err := encoder.Close()
	return out.String(), err
}
