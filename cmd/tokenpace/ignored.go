package main

import (
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/alecthomas/kong"
)

const allTrafficIsCounted = "an engine's own metrics count all of its traffic"

// conditional is a command of which some flags apply only together with others.
type conditional interface {
	// inapplicable gives the flags that would have no effect in this call, by the reason. A name may end in *.
	inapplicable() map[string][]string
}

// ignoredFlags has a warning for each flag that was given and does not apply.
func ignoredFlags(parsed *kong.Context, command conditional) (warnings []string) {
	for reason, patterns := range command.inapplicable() {
		for _, flag := range parsed.Flags() {
			named := slices.ContainsFunc(patterns, func(pattern string) bool {
				matches, _ := path.Match(pattern, flag.Name)
				return matches
			})
			if named && wasGiven(parsed, flag.Name) {
				warnings = append(warnings, fmt.Sprintf("--%s is ignored: %s", flag.Name, reason))
			}
		}
	}
	slices.Sort(warnings)
	return warnings
}

// wasGiven says whether a flag was on the command line or in the environment.
func wasGiven(parsed *kong.Context, name string) bool {
	if slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == name }) {
		return true
	}
	return slices.ContainsFunc(parsed.Flags(), func(f *kong.Flag) bool {
		return f.Name == name && slices.ContainsFunc(f.Envs, func(env string) bool { return os.Getenv(env) != "" })
	})
}
