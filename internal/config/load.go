package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rotamq/rota/internal/textfile"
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
	file, err := from.document()
	if err != nil {
		return Settings{}, err
	}
	settings := Default()
	assignments, err := file.read(&settings.Tables)
	if err != nil {
		return Settings{}, err
	}
	settings.dropReplacedDefaults()
	origins := map[string]string{}
	for _, a := range append(assignments, from.assignments()...) {
		if err := a.setting.assign(&settings, a.text); err != nil {
			return Settings{}, fmt.Errorf("%s: %w", a.origin, err)
		}
		origins[a.setting.Key] = a.origin
	}
	fault := settings.checkTogether()
	if fault == nil {
		return settings, nil
	}
	if _, scalar := find(fault.at[0]); scalar {
		return Settings{}, fmt.Errorf("%s: %w", cmp.Or(origins[fault.at[0]], fault.at[0]), fault.cause)
	}
	return Settings{}, fmt.Errorf("%s: %w", file.place(fault.at), fault)
}

func (from Sources) document() (document, error) {
	path, source := strings.TrimSpace(from.File), "--config"
	if path == "" {
		path, source = strings.TrimSpace(from.Getenv(FileVariable)), FileVariable
	}
	if path == "" {
		return document{}, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return document{}, fmt.Errorf("%s: %w", source, err)
	}
	return parseDocument(path, text)
}

// assignments lists the variables and flags, weakest first.
func (from Sources) assignments() (list []assignment) {
	for _, setting := range All() {
		// Templates often leave a variable empty to mean that it is not set.
		if text := from.Getenv(setting.Variable()); strings.TrimSpace(text) != "" {
			list = append(list, assignment{setting, text, setting.Variable()})
		}
		if text, given := from.Flags[setting.Key]; given {
			list = append(list, assignment{setting, text, "--" + setting.Flag()})
		}
	}
	return list
}
