package store

import (
	"fmt"
	"testing"
)

// recalling is a rig that records the answers to Recall.
type recalling struct {
	*rig
	answers []string
}

func (r *recalling) Recalled(owner uint64, slot uint32, data []byte) {
	if data == nil {
		data = []byte("(none)")
	}
	r.answers = append(r.answers, fmt.Sprintf("%d/%d %s", owner, slot, data))
}

func (r *recalling) recall(owner uint64, slots ...uint32) []string {
	r.answers = nil
	for _, slot := range slots {
		r.Recall(owner, slot)
	}
	for r.Submit(); len(r.answers) < len(slots); r.Poll(r) {
		<-r.woken
	}
	return r.answers
}

func TestRecallBringsBackHeldMessages(t *testing.T) {
	dir := t.TempDir()
	r := &recalling{rig: openRig(t, Options{Dir: dir})}
	const queue, owner = 1, 2
	r.CreateQueue(queue, nil)
	r.Append([]uint64{queue}, 0, []byte("que"), []byte("ued"))
	r.backlog(queue)
	r.Hold(owner, 1, 0, r.fed[queue][0])
	r.DeleteQueue(queue)
	r.HoldNew(owner, 2, 0, []byte("o"), []byte("wn"))
	r.Hold(owner, 3, 0, 0)

	want := []string{"2/2 own", "2/1 queued", "2/3 (none)", "2/4 (none)"}
	wantMessages(t, r.recall(owner, 2, 1, 3, 4), want)

	r.commit()
	r.close()
	r = &recalling{rig: openRig(t, Options{Dir: dir})}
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
