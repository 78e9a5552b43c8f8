package topicindex

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestPagesThroughGrowthAndDecay(t *testing.T) {
	const count = 3000
	random := rand.New(rand.NewPCG(1, 1))
	rising := slices.Sorted(slices.Values(random.Perm(count)))
	falling := slices.Clone(rising)
	slices.Reverse(falling)
	topicOf := func(n int) string {
		if n%101 == 0 {
			return fmt.Sprintf("%04d/%s", n, strings.Repeat("x", 3*n)) // some pass a page's size alone
		}
		return fmt.Sprintf("%04d", n)
	}
	orders := [][]int{rising, falling, random.Perm(count)}
	for _, filling := range orders {
		for _, emptying := range orders {
			var x Index[int]
			model := map[string]int{}
			for step, n := range slices.Concat(filling, emptying) {
				if topic := topicOf(n); step < count {
					x.Set([]byte(topic), n)
					model[topic] = n
				} else {
					if v, ok := x.Delete([]byte(topic)); !ok || v != n {
						t.Fatalf("deleting %d gave %d, %v", n, v, ok)
					}
					delete(model, topic)
				}
				if step%250 == 249 {
					checkPages(t, &x, model)
				}
			}
		}
	}
}

// checkPages takes a model whose values rise with their topics.
func checkPages(t *testing.T, x *Index[int], model map[string]int) {
	t.Helper()
	var scanned []int
	x.Scan(NewCursor(""), 1<<30, func(_ []byte, v int) bool { scanned = append(scanned, v); return true })
	if !slices.Equal(scanned, slices.Sorted(maps.Values(model))) || x.Len() != len(model) {
		t.Fatalf("scanned %d and counted %d of %d", len(scanned), x.Len(), len(model))
	}
	x.pages.Scan(func(key string, p *page[int]) bool {
		if key != p.last() {
			t.Fatalf("a page that ends on %.4s has the key %.4s", p.last(), key)
		}
		if p.len() > pageTopicsMax || cap(p.text) > 2*len(p.text)+8 || cap(p.values) > 4*p.len()+8 {
			t.Fatalf("a page has %d topics in room for %d, and %d bytes in %d", p.len(), cap(p.values), len(p.text), cap(p.text))
		}
		return true
	})
}
