package workload

import (
	"strings"
	"testing"
)

func TestLedger(t *testing.T) {
	for name, test := range map[string]struct {
		ledger   *Ledger
		qos      byte
		arrivals []int
		fault    string // of the last arrival
		// Otherwise:
		complete, pastGap, repeats int
	}{
		"a gap stays open":          {ledger: &Ledger{QoS: 1}, qos: 1, arrivals: []int{0, 2, 3}, complete: 1, pastGap: 2},
		"a closed gap is forgotten": {ledger: &Ledger{QoS: 1}, qos: 1, arrivals: []int{2, 1, 0}, complete: 3},
		"QoS 1 may repeat":          {ledger: &Ledger{QoS: 1}, qos: 2, arrivals: []int{0, 2, 0, 2}, complete: 1, pastGap: 1, repeats: 2},
		"QoS 2 may not":             {ledger: &Ledger{QoS: 2}, qos: 2, arrivals: []int{0, 0}, fault: "twice"},
		"nor past a gap":            {ledger: &Ledger{QoS: 2}, qos: 2, arrivals: []int{1, 1}, fault: "twice"},
		"QoS 0 is not owed":         {ledger: &Ledger{QoS: 1, Follows: 1}, arrivals: []int{5}},
		"or comes once":             {ledger: &Ledger{QoS: 1, OwedQoS0: true}, arrivals: []int{0, 0}, fault: "twice"},
		"keys may pass each other":  {ledger: &Ledger{QoS: 1, Follows: Keys}, qos: 1, arrivals: []int{1, 4, 0}, complete: 2, pastGap: 1},
		"but each keeps its order":  {ledger: &Ledger{QoS: 1, Follows: Keys}, qos: 1, arrivals: []int{1, 3}, fault: "before message 0"},
	} {
		var err error
		l := test.ledger
		for _, n := range test.arrivals {
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			err = l.Record(Message{Publisher: 1, QoS: test.qos, N: n})
		}
		if test.fault != "" {
			if err == nil || !strings.Contains(err.Error(), test.fault) {
				t.Errorf("%s: got %v", name, err)
			}
		} else if err != nil || l.Complete() != (Counts{1: test.complete}) || l.PastGap(1) != test.pastGap || l.Repeats() != test.repeats {
			t.Errorf("%s: complete %v, %d past the gap, %d repeats, error %v", name, l.Complete(), l.PastGap(1), l.Repeats(), err)
		}
	}
}
