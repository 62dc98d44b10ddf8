package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tokenpace/tokenpace/internal/verdict"
)

// set changes one field, given as Limits.UnexplainedRatio=1.1 or Window=30s.
func set(cfg *verdict.Config, assignment string) error {
	path, value, ok := strings.Cut(assignment, "=")
	if !ok {
		return fmt.Errorf("want PATH=VALUE, not %q", assignment)
	}
	if d, err := time.ParseDuration(value); err == nil {
		value = strconv.FormatInt(int64(d), 10)
	}
	object := `{"` + strings.ReplaceAll(path, ".", `":{"`) + `":` + value + strings.Repeat("}", 1+strings.Count(path, "."))
	decoder := json.NewDecoder(strings.NewReader(object))
	decoder.DisallowUnknownFields()
	return decoder.Decode(cfg)
}
