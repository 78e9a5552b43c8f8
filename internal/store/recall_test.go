package store

import (
	"errors"
	"fmt"
	"testing"
)

func (r *rig) recall(owner uint64, slots ...uint32) (answers []string) {
	r.Helper()
	r.onRecalled = func(owner uint64, slot uint32, data []byte) {
		if data == nil {
			data = []byte("(none)")
		}
		answers = append(answers, fmt.Sprintf("%d/%d %s", owner, slot, data))
	}
	for _, slot := range slots {
		r.Recall(owner, slot)
	}
	r.await("the recalls", func() bool { return len(answers) >= len(slots) })
	r.onRecalled = nil
	return answers
}

func TestRecallBringsBackHeldMessages(t *testing.T) {
	dir := t.TempDir()
	r := openRig(t, Options{Dir: dir})
	const queue, owner = 1, 2
	r.CreateQueue(queue, nil)
	r.Append([]uint64{queue}, 0, 0, []byte("que"), []byte("ued"))
	r.backlog(queue)
	r.Hold(owner, 1, 0, r.fed[queue][0])
	r.DeleteQueue(queue)
	r.HoldNew(owner, 2, 0, []byte("o"), []byte("wn"))
	r.Hold(owner, 3, 0, 0)

	want := []string{"2/2 own", "2/1 queued", "2/3 (none)", "2/4 (none)"}
	wantMessages(t, r.recall(owner, 2, 1, 3, 4), want)

	r.commit()
	r.close()
	r = openRig(t, Options{Dir: dir})
	wantMessages(t, r.recall(owner, 2, 1, 3, 4), want)

	many := make([]uint32, 3*recallsMost)
	want = nil
	for i := range many {
		many[i] = uint32(i)
		r.HoldNew(owner, many[i], 0, nil, fmt.Append(nil, i))
		want = append(want, fmt.Sprintf("2/%d %d", i, i))
	}
	wantMessages(t, r.recall(owner, many...), want)
}

func TestStartReadsOnlyTheHoldsOfQueues(t *testing.T) {
	const queue, session, size = 1, 2, 20 << 10
	for damaged, opens := range map[uint64]bool{session: true, queue: false} {
		o := Options{Dir: t.TempDir(), SegmentBytes: 32 << 10} // a file for each
		r := openRig(t, o)
		r.CreateQueue(queue, nil)
		for _, owner := range []uint64{session, queue, session + 1} {
			r.HoldNew(owner, 0, 0, nil, payload(owner, size))
			r.commit()
		}
		r.close()
		flip(t, o.Dir, string(payload(damaged, size)))
		r = openRig(t, o)
		visited := 0
		err := r.store.Holds(func(owner uint64, _ uint32, _ uint64, n int, message []byte) error {
			if visited++; n != size || (len(message) == size) != (owner == queue) {
				t.Errorf("owner %d: a size of %d, and %d bytes", owner, n, len(message))
			}
			return nil
		})
		if (err == nil) != opens || opens && visited != 3 {
			t.Fatalf("damage to owner %d: %d holds, %v", damaged, visited, err)
		}
		if opens {
			r.Recall(session, 0)
			if r.Submit(); !errors.As(r.failure(), new(*DamageError)) {
				t.Error("Recall passed over the damage")
			}
		}
	}
}
