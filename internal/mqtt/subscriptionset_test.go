package mqtt

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/engine"
)

func TestSubscriptionSetAgainstMap(t *testing.T) {
	const filters = 2 * unindexedMax
	rapid.Check(t, func(t *rapid.T) {
		var set subscriptionSet
		model := map[string]*engine.Member{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, filters-1), 60, 200).Draw(t, "toggles") {
			filter := fmt.Sprint("f/", n)
			if model[filter] == nil {
				if set.remove(filter) != nil {
					t.Fatalf("removed %s, which was not there", filter)
				}
				model[filter] = new(engine.Member)
				set.add(filter, model[filter])
			} else {
				if set.remove(filter) != model[filter] {
					t.Fatalf("removing %s gave another member", filter)
				}
				delete(model, filter)
			}
			for n := range filters {
				if filter := fmt.Sprint("f/", n); set.find(filter) != model[filter] {
					t.Fatalf("%s has the wrong member", filter)
				}
			}
			if len(set.list) != len(model) || set.index != nil && len(set.index) != len(model) {
				t.Fatalf("%d listed and %d indexed, want %d", len(set.list), len(set.index), len(model))
			}
		}
	})
}
