package main

import (
	"slices"
	"strings"
	"testing"
)

func TestRepeatsDoNotMakeUpForALoss(t *testing.T) {
	l := newLedger(2)
	deliver := func(device, number int) {
		t.Helper()
		if err := l.deliver(device, number); err != nil {
			t.Fatal(err)
		}
	}
	deliver(0, 0) // ahead of its acknowledgement
	l.acknowledge(0)
	deliver(0, 1) // never acknowledged
	l.acknowledge(1)
	l.acknowledge(1)
	deliver(1, 1)
	deliver(1, 1)
	if got, want := l.totals(), (tally{acknowledged: 3, missing: 1, duplicates: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if err := l.loss(); err == nil || !strings.Contains(err.Error(), "message 0 of device 1") {
		t.Errorf("loss: %v", err)
	}
	if deliver(1, 0); l.loss() != nil || l.totals().missing != 0 {
		t.Errorf("after the last delivery: %v, %+v", l.loss(), l.totals())
	}
	if l.deliver(1, 3) == nil || l.deliver(2, 0) == nil {
		t.Error("a message that was never sent was taken")
	}
}

func TestLayoutsOfALargeMachine(t *testing.T) {
	cpus := []int{0, 1, 2, 3, 8, 9}
	if got := loopCounts(len(cpus)); !slices.Equal(got, []int{1, 2, 4, 6}) {
		t.Errorf("loop counts %v", got)
	}
	if l := newLayout(4, cpus); !slices.Equal(l.broker, cpus[2:]) || !slices.Equal(l.load, cpus[:2]) {
		t.Errorf("the broker has %v and the load %v", l.broker, l.load)
	}
	if newLayout(6, cpus).pinned() || newLayout(1, nil).pinned() {
		t.Error("pinned, with no core for the load")
	}
}
