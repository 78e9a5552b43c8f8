package config

import (
	"cmp"
	"fmt"
	"strings"
)

// FileVariable names the TOML file when no flag does.
const FileVariable = "ROTA_CONFIG"

// Sources are the places that settings come from.
type Sources struct {
	File   string              // from --config; may be empty
	Flags  map[string]string   // the flags that were given, by Setting.Key
	Getenv func(string) string // usually os.Getenv
}

// An assignment is one value from one source.
type assignment struct {
	setting Setting
	text    string
	origin  string // names the setting and the source, for errors
}

// Load applies the file, then the variables, then the flags to the defaults.
// A bad value is an error even where a later source overrides it.
func Load(from Sources) (Settings, error) {
	assignments, err := from.assignments()
	if err != nil {
		return Settings{}, err
	}
	settings := Default()
	origins := map[string]string{}
	for _, a := range assignments {
		if err := a.setting.assign(&settings, a.text); err != nil {
			return Settings{}, fmt.Errorf("%s: %w", a.origin, err)
		}
		origins[a.setting.Key] = a.origin
	}
	if key, err := settings.checkExposure(); err != nil {
		return Settings{}, fmt.Errorf("%s: %w", origins[key], err)
	}
	return settings, nil
}

// assignments lists the given values, weakest source first.
func (from Sources) assignments() ([]assignment, error) {
	var list []assignment
	fromFlag := strings.TrimSpace(from.File)
	if path := cmp.Or(fromFlag, strings.TrimSpace(from.Getenv(FileVariable))); path != "" {
		document, err := readText(path)
		if err != nil {
			if fromFlag == "" {
				return nil, fmt.Errorf("%s: %w", FileVariable, err)
			}
			return nil, fmt.Errorf("--config: %w", err)
		}
		if list, err = parseDocument(path, document); err != nil {
			return nil, err
		}
	}
	for _, setting := range All() {
		// Templates often leave a variable empty to mean that it is not set.
		if text := from.Getenv(setting.Variable()); strings.TrimSpace(text) != "" {
			list = append(list, assignment{setting, text, setting.Variable()})
		}
		if text, given := from.Flags[setting.Key]; given {
			list = append(list, assignment{setting, text, "--" + setting.Flag()})
		}
	}
	return list, nil
}
