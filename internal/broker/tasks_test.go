package broker

import (
	"slices"
	"testing"
	"time"
)

func TestWorkInStepsPausesOnlyOnceItsTimeIsUp(t *testing.T) {
	for length, want := range map[time.Duration][]int{0: {1, 2, 3}, time.Hour: nil} {
		done := 0
		step := inSteps(length, func(between func()) {
			for range 3 {
				done++
				between()
			}
		})
		var pauses []int
		for step() {
			pauses = append(pauses, done)
		}
		if done != 3 || !slices.Equal(pauses, want) {
			t.Errorf("steps of %v: did %d, and paused after %v", length, done, pauses)
		}
	}
}
