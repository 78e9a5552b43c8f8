package store

import (
	"testing"
	"time"
)

// crowded has a checkpoint of 4 MB, and a message in queue 2 that keeps an old file.
func crowded(t *testing.T, o Options) (*script, *Journal) {
	o.SegmentBytes = 256 << 10
	s := newScript(t, o)
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	j.CreateQueue(2, nil)
	add(j, 0, "stalled", 2)
	for queue := range uint64(2000) {
		j.CreateQueue(10+queue, make([]byte, 1000))
	}
	s.expect(j)
	s.pass(2 * time.Minute)
	return s, j
}

// trickle appends and acknowledges a message each second.
func (s *script) trickle(j *Journal, seconds, size int) {
	for range seconds {
		j.Append([]uint64{1}, 0, 0, nil, make([]byte, size))
		j.Ack(1, s.nextID)
		s.expect(j)
		s.pass(time.Second)
	}
}

func TestFewAcksWriteFewCheckpoints(t *testing.T) {
	for size, most := range map[int]int64{1: 0, 40 << 10: 3} {
		s, j := crowded(t, Options{})
		before := s.Stats()
		s.trickle(j, 100, size)
		if written := s.Stats().Checkpoints - before.Checkpoints; written > most {
			t.Errorf("%d checkpoints for 100 messages of %d bytes", written, size)
		}
		if !s.pass(2*time.Minute) || s.Stats().DiskBytes > before.DiskBytes+512<<10 {
			t.Errorf("not at rest, or %d bytes became %d", before.DiskBytes, s.Stats().DiskBytes)
		}
	}
}

func TestSkippedCheckpointsLeaveTheWholeReplayCounted(t *testing.T) {
	s, j := crowded(t, Options{})
	before, written := s.upkeep.logged, s.Stats().BytesWritten
	s.trickle(j, 30, 1)
	if want := before + s.Stats().BytesWritten - written; s.upkeep.logged != want {
		t.Errorf("%d bytes are counted of %d to replay", s.upkeep.logged, want)
	}
}

func TestFullStoreTakesBackLittleAtOnce(t *testing.T) {
	s, j := crowded(t, Options{Limit: 20 << 20})
	first := s.nextID
	for _, from := range []uint64{first, first + 20} { // the second has just had a checkpoint
		for !s.Full() {
			j.Append([]uint64{1}, 0, 0, nil, make([]byte, 50<<10))
			s.expect(j)
			s.pass(50 * time.Millisecond)
		}
		for id := from; id < from+20; id++ {
			j.Ack(1, id)
		}
		s.expect(j)
		if s.pass(time.Second); s.Full() {
			t.Fatalf("still full: %+v", s.Stats())
		}
	}
}
