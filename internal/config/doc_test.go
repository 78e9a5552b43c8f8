package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func readManual(t *testing.T, page string) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/" + page)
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
	_, section, _ := strings.Cut(readManual(t, "configuration.md"), "\n## Settings\n")
	section, _, _ = strings.Cut(section, "\n## ")
	got := slices.DeleteFunc(slices.Collect(strings.Lines(section)), func(line string) bool {
		return !strings.HasPrefix(line, "| `")
	})
	if !slices.Equal(got, want) {
		t.Errorf("the table under Settings should have these rows:\n%s", strings.Join(want, ""))
	}
}

func TestManualExamplesLoad(t *testing.T) {
	manual := readManual(t, "configuration.md") + readManual(t, "security.md")
	examples := strings.Split(manual, "```toml\n")[1:]
	if len(examples) == 0 {
		t.Error("the manual has no examples")
	}
	for _, example := range examples {
		example, _, _ = strings.Cut(example, "```")
		if got, err := load(t, example, nil, nil); err != nil || reflect.DeepEqual(got, Default()) {
			t.Errorf("%s: %v", example, err)
		}
	}
}

func TestManualNamesEveryField(t *testing.T) {
	manual := readManual(t, "configuration.md") + readManual(t, "security.md")
	for _, table := range []any{Listener{}, Topic{}, TopicPolicy{}, SubscriptionPolicy{}, Subscription{}} {
		for _, field := range keyedFields(reflect.TypeOf(table)) {
			if key := field.Tag.Get("key"); !strings.Contains(manual, "`"+key+"`") {
				t.Errorf("%T: %s is not in the manual", table, key)
			}
		}
	}
}
