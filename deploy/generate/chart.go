package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

// loadAlertValues returns the alerts section of the chart's values, under
// that of the overrides file if there is one.
func loadAlertValues(defaults, overrides string) (map[string]any, error) {
	alerts, err := readAlertValues(defaults)
	if err != nil || overrides == "" {
		return alerts, err
	}
	changes, err := readAlertValues(overrides)
	if err != nil {
		return nil, err
	}
	if err := override(alerts, changes, "alerts"); err != nil {
		return nil, fmt.Errorf("%s: %w", overrides, err)
	}
	return alerts, nil
}

func readAlertValues(path string) (map[string]any, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var values struct{ Alerts map[string]any }
	if err := yaml.Unmarshal(text, &values); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if values.Alerts == nil {
		return nil, fmt.Errorf("%s has no alerts section", path)
	}
	return values.Alerts, nil
}

// override merges as Helm does: maps key by key, and lists whole.
func override(values, changes map[string]any, path string) error {
	for key, change := range changes {
		name := path + "." + key
		current, known := values[key]
		if !known {
			return fmt.Errorf("%s is not a setting", name)
		}
		if kindOf(change) != kindOf(current) {
			return fmt.Errorf("%s must be %s, not %s", name, kindOf(current), kindOf(change))
		}
		section, isSection := current.(map[string]any)
		if !isSection {
			values[key] = change
		} else if err := override(section, change.(map[string]any), name); err != nil {
			return err
		}
	}
	return nil
}

func kindOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "a map"
	case []any:
		return "a list"
	case int, float64:
		return "a number"
	case bool:
		return "true or false"
	case nil:
		return "empty"
	default:
		return "text"
	}
}

// render does what the chart's tokenpace.render template does.
func render(path string, alerts map[string]any) (string, error) {
	parsed, err := template.New(filepath.Base(path)).Option("missingkey=error").Funcs(template.FuncMap{
		"list": func(items ...any) []any { return items },
		"join": func(separator string, items []any) string {
			words := make([]string, len(items))
			for i, item := range items {
				words[i] = fmt.Sprint(item)
			}
			return strings.Join(words, separator)
		},
	}).ParseFiles(path)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	if err := parsed.Execute(&out, map[string]any{"Values": map[string]any{"alerts": alerts}}); err != nil {
		return "", err
	}
	return strings.NewReplacer("[[ ", "{{ ", " ]]", " }}").Replace(out.String()), nil
}
