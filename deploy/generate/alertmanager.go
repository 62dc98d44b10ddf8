package main

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// matcher is read in the operator's form and written in Alertmanager's.
type matcher struct {
	Name      string `yaml:"name"`
	MatchType string `yaml:"matchType"`
	Value     string `yaml:"value"`
}

func (m matcher) MarshalYAML() (any, error) {
	return fmt.Sprintf("%s%s%q", m.Name, m.MatchType, m.Value), nil
}

type operatorRoute struct {
	Receiver       string          `yaml:"receiver"`
	Matchers       []matcher       `yaml:"matchers"`
	GroupBy        []string        `yaml:"groupBy"`
	GroupWait      string          `yaml:"groupWait"`
	GroupInterval  string          `yaml:"groupInterval"`
	RepeatInterval string          `yaml:"repeatInterval"`
	Routes         []operatorRoute `yaml:"routes"`
}

type route struct {
	Receiver       string    `yaml:"receiver"`
	Matchers       []matcher `yaml:"matchers,omitempty"`
	GroupBy        []string  `yaml:"group_by,omitempty,flow"`
	GroupWait      string    `yaml:"group_wait,omitempty"`
	GroupInterval  string    `yaml:"group_interval,omitempty"`
	RepeatInterval string    `yaml:"repeat_interval,omitempty"`
	Routes         []route   `yaml:"routes,omitempty"`
}

func (r operatorRoute) native() route {
	converted := route{r.Receiver, r.Matchers, r.GroupBy, r.GroupWait, r.GroupInterval, r.RepeatInterval, nil}
	for _, child := range r.Routes {
		converted.Routes = append(converted.Routes, child.native())
	}
	return converted
}

type operatorInhibitRule struct {
	Source []matcher `yaml:"sourceMatch"`
	Target []matcher `yaml:"targetMatch"`
	Equal  []string  `yaml:"equal"`
}

type inhibitRule struct {
	Source []matcher `yaml:"source_matchers"`
	Target []matcher `yaml:"target_matchers"`
	Equal  []string  `yaml:"equal,flow"`
}

const receivers = `# These send nothing. In your own copy, give each a webhook_configs, slack_configs or the like.
receivers:
  - name: default
  - name: tokenpace-page
  - name: tokenpace-ticket
`

// alertmanagerConfig turns the spec of an AlertmanagerConfig into a whole configuration file.
func alertmanagerConfig(routing string) (string, error) {
	var spec struct {
		Route        operatorRoute         `yaml:"route"`
		InhibitRules []operatorInhibitRule `yaml:"inhibitRules"`
	}
	decoder := yaml.NewDecoder(strings.NewReader(routing))
	decoder.KnownFields(true)
	if err := decoder.Decode(&spec); err != nil {
		return "", fmt.Errorf("reading the routing: %w", err)
	}

	var config struct {
		Route        route         `yaml:"route"`
		InhibitRules []inhibitRule `yaml:"inhibit_rules"`
	}
	// The root route may have no matchers.
	config.Route = route{Receiver: "default", Routes: []route{spec.Route.native()}}
	for _, rule := range spec.InhibitRules {
		config.InhibitRules = append(config.InhibitRules, inhibitRule(rule))
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(config); err != nil {
		return "", err
	}
	return out.String() + receivers, nil
}
