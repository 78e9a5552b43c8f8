package version

import (
	"runtime/debug"
	"testing"
)

func TestEveryWayToBuildNamesWhatItKnows(t *testing.T) {
	const commit, unexported = "0123456789abcdef0123456789abcdef01234567", "$Format"
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.modified", Value: modified}}
	}
	for name, c := range map[string]struct {
		module, release, exported string
		settings                  []debug.BuildSetting
		want                      string
	}{
		"a tagged checkout": {"v1.2.0", "", unexported, checkout("false"), "v1.2.0 (commit 0123456789ab)"},
		"an edited one":     {"v1.2.0+dirty", "", unexported, checkout("true"), "v1.2.0+dirty (commit 0123456789ab, dirty)"},
		"go install, tag":   {"v1.2.0", "", unexported, nil, "v1.2.0"},
		"go install, no tag yet": {"v0.0.0-20260105090000-0123456789ab", "", unexported, nil,
			"v0.0.0-20260105090000-0123456789ab (commit 0123456789ab)"},
		"go install, past a tag": {"v1.2.1-0.20260105090000-0123456789ab", "", unexported, nil,
			"v1.2.1-0.20260105090000-0123456789ab (commit 0123456789ab)"},
		"git archive":   {"(devel)", "v1.2.0", commit, nil, "v1.2.0 (commit 0123456789ab)"},
		"a copied tree": {"", "", unexported, nil, "(devel)"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings}
		if got := describe(info, c.release, c.exported).String(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
