// Package version tells which release this is, and from which commit it was built.
package version

import (
	"cmp"
	"regexp"
	"runtime/debug"
	"strings"
)

// release is set by the linker, for a tree whose version the go command cannot know.
var release string

// git archive puts the commit here, as .gitattributes asks.
const exportedCommit = "$Format:%H$"

// A Build is what a binary knows of its source.
type Build struct {
	Version string
	Commit  string // 12 digits; empty if unknown, as after go install of a tag
	Dirty   bool   // the tree had changes that were not committed
}

// Current describes this binary.
func Current() Build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return describe(info, release, exportedCommit)
}

// String is the version, such as v1.2.0.
func String() string { return Current().Version }

// The go command names a commit that has no tag by its time and hash.
var pseudoVersion = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})(\+|$)`)

func describe(info *debug.BuildInfo, release, exported string) Build {
	b := Build{Version: cmp.Or(release, info.Main.Version, "(devel)")}
	if !strings.HasPrefix(exported, "$") {
		b.Commit = exported
	}
	if match := pseudoVersion.FindStringSubmatch(info.Main.Version); match != nil {
		b.Commit = match[1]
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.modified":
			b.Dirty = setting.Value == "true"
		}
	}
	b.Commit = b.Commit[:min(len(b.Commit), 12)]
	return b
}

// String reads as in "v1.2.0 (commit 3ec4645a01b2, dirty)".
func (b Build) String() string {
	switch {
	case b.Commit == "":
		return b.Version
	case b.Dirty:
		return b.Version + " (commit " + b.Commit + ", dirty)"
	}
	return b.Version + " (commit " + b.Commit + ")"
}
