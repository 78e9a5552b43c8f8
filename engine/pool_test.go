package engine

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestSizeClassesAreTheSmallestThatFit(t *testing.T) {
	largest := classSize(sizeClasses - 1)
	for size := 0; size <= largest; size++ {
		class := classOf(size)
		if class >= sizeClasses || classSize(class) < size || class > 0 && classSize(class-1) >= size {
			t.Fatalf("%d bytes go in class %d, of %d", size, class, classSize(class))
		}
		if size > smallestClass && 2*classSize(class) > 3*size {
			t.Fatalf("%d bytes take %d", size, classSize(class))
		}
	}
	if classOf(largest+1) != unpooled || classOf(256<<20) != unpooled {
		t.Error("a message past the largest class is pooled")
	}
}

// keep borrows a payload, as a sink would.
func keep(l *Loop, payload []byte) *Loan {
	defer l.endRouting()
	return l.Lend(&Message{Topic: []byte("t"), Properties: []byte("pp"), Payload: payload})
}

func TestPooledMessagesLiveUntilReleased(t *testing.T) {
	e := new(Engine)
	loops, random := []*Loop{{engine: e}, {engine: e}}, rand.New(rand.NewPCG(1, 1))
	var held [3000]struct {
		loan    *Loan
		payload []byte
	}
	release := func(i int) {
		h := held[i]
		if h.payload == nil {
			return
		}
		m := h.loan.ref.open(new(Message))
		if string(m.Topic) != "t" || string(m.Properties) != "pp" || !bytes.Equal(h.loan.Payload, h.payload) {
			t.Fatalf("a message of %d bytes changed while it was held", len(h.payload))
		}
		loops[random.IntN(2)].release(h.loan.ref)
	}
	for n := range 50000 {
		i, l, size := random.IntN(len(held)), loops[random.IntN(2)], random.IntN(300)
		if n%10000 == 0 {
			size = 2 << 20
		}
		release(i)
		held[i].payload = bytes.Repeat([]byte{byte(n)}, size)
		held[i].loan = keep(l, held[i].payload)
		if n%3 == 0 {
			l.Lend(held[i].loan.ref.open(new(Message))).Return()
		}
		if n%100 == 0 {
			l.trimPools()
		}
	}
	for i := range held {
		release(i)
	}
	if left := loops[0].messageBytes + loops[1].messageBytes; left != 0 {
		t.Errorf("%d bytes are still counted", left)
	}
}

func TestOneOldMessageDoesNotStopReuse(t *testing.T) {
	l, distinct := &Loop{engine: new(Engine)}, map[*int32]bool{}
	old := keep(l, nil)
	for range 100000 {
		loan := keep(l, nil)
		distinct[loan.ref.count()] = true
		loan.Return()
	}
	if len(distinct) > 1000 || distinct[old.ref.count()] {
		t.Errorf("%d messages were used; the held one among them: %v", len(distinct), distinct[old.ref.count()])
	}
}

func TestReleasedMessageIsPoisoned(t *testing.T) {
	if !poison {
		t.Skip("needs the poison tag")
	}
	l := &Loop{engine: new(Engine)}
	loan := keep(l, []byte{1, 2})
	payload := loan.Payload
	if loan.Return(); !bytes.Equal(payload, []byte{poisonByte, poisonByte}) {
		t.Errorf("the payload is still %x", payload)
	}
}
