package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func readManual(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(manual), "\r\n", "\n")
}

func TestManualListsEverySetting(t *testing.T) {
	var want []string
	for _, s := range All() {
		want = append(want, strings.ReplaceAll(fmt.Sprintf("| `%s` | `%s` | %s | %s |\n", s.Key, s.Default, s.Range(), s.Help), "``", ""))
	}
	_, section, _ := strings.Cut(readManual(t), "\n## Settings\n")
	section, _, _ = strings.Cut(section, "\n## ")
	got := slices.DeleteFunc(slices.Collect(strings.Lines(section)), func(line string) bool {
		return !strings.HasPrefix(line, "| `")
	})
	if !slices.Equal(got, want) {
		t.Errorf("the table under Settings should have these rows:\n%s", strings.Join(want, ""))
	}
}

func TestManualExampleLoads(t *testing.T) {
	_, example, _ := strings.Cut(readManual(t), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	if got, err := load(t, example, nil, nil); err != nil || reflect.DeepEqual(got, Default()) {
		t.Errorf("got %+v, %v", got, err)
	}
}
