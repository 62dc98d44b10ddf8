package promquery

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/tokenpace/tokenpace/internal/engine"
)

// selector is the user's label matchers.
type selector struct {
	text     string
	matchers []string
	// tests has one for each matcher.
	tests []func(model.LabelSet) bool
	// needsModel means that an engine must name its model. Its other series need not, as vLLM's cache size does not.
	needsModel bool
}

var matcherPattern = regexp.MustCompile(`^\s*([a-zA-Z_]\w*|"(?:[^"\\]|\\.)*")\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'[^'\\]*'|` +
	"`[^`]*`" + `)\s*(?:,|$)`)

func parseSelector(text string) (selector, error) {
	s := selector{text: strings.TrimSpace(text)}
	rest := s.text
	if strings.HasPrefix(rest, "{") && strings.HasSuffix(rest, "}") {
		rest = rest[1 : len(rest)-1]
	}
	for strings.TrimSpace(rest) != "" {
		parts := matcherPattern.FindStringSubmatch(rest)
		if parts == nil {
			return s, fmt.Errorf(`want label matchers such as '{namespace="prod",job=~"vllm.*"}', with the values in quotes, not %q`, rest)
		}
		name, operator, quoted := parts[1], parts[2], parts[3]
		value, err := quoted[1:len(quoted)-1], error(nil)
		if quoted[0] == '"' {
			value, err = strconv.Unquote(quoted)
		}
		if err == nil && strings.HasSuffix(operator, "~") {
			_, err = regexp.Compile(value)
		}
		if err != nil {
			return s, fmt.Errorf("the value of %s: %w", name, err)
		}
		if name == "model_name" && operator[0] == '=' && value != "" {
			if operator == "=" {
				value = regexp.QuoteMeta(value)
			}
			operator, value, s.needsModel = "=~", value+"|", true
		}
		s.matchers = append(s.matchers, name+operator+strconv.Quote(value))
		s.tests = append(s.tests, newTest(model.LabelName(strings.Trim(name, `"`)), operator, value))
		rest = rest[len(parts[0]):]
	}
	return s, nil
}

func newTest(name model.LabelName, operator, value string) func(model.LabelSet) bool {
	if !strings.HasSuffix(operator, "~") {
		value = regexp.QuoteMeta(value)
	}
	pattern, err := regexp.Compile("^(?:" + value + ")$")
	return func(set model.LabelSet) bool {
		return err == nil && pattern.MatchString(string(set[name])) == (operator[0] == '=')
	}
}

// admits says whether a target has the labels that are asked for.
func (s *selector) admits(set model.LabelSet) bool {
	return !slices.ContainsFunc(s.tests, func(test func(model.LabelSet) bool) bool { return !test(set) })
}

// engines selects every series of the engines' that is read.
func (s *selector) engines() string {
	names := fmt.Sprintf("__name__=~%q", strings.Join(engine.MetricNames(), "|"))
	buckets := fmt.Sprintf("le=~%q", engine.BucketPattern())
	return "{" + strings.Join(append([]string{names, buckets}, s.matchers...), ",") + "}"
}
