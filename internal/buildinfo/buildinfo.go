// Package buildinfo names the running build.
package buildinfo

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Info names a build. The Go toolchain stamps it from the module version or the git checkout.
type Info struct {
	Version   string
	Revision  string
	GoVersion string
}

// Read returns the running build's Info.
func Read() Info {
	info := Info{Version: "devel", Revision: "unknown", GoVersion: runtime.Version()}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return info
	}
	if v := build.Main.Version; v != "" && v != "(devel)" {
		info.Version = v
	}
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			info.Revision = setting.Value
		}
	}
	return info
}

func (i Info) String() string {
	return fmt.Sprintf("tokenpace %s (revision %s, %s)", i.Version, i.Revision, i.GoVersion)
}
