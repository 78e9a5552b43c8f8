// Package alloctest counts allocations exactly, for tests.
package alloctest

import "testing"

// Count returns the allocations of one call of f, after one to warm it. Go can
// count only the whole process's, which now and then include one by the runtime
// itself, so this is the least of a few tries: those of f are in every one.
func Count(f func()) float64 {
	least := testing.AllocsPerRun(1, f)
	for try := 1; try < 3 && least > 0; try++ {
		least = min(least, testing.AllocsPerRun(1, f))
	}
	return least
}
