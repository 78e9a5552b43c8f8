package store

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

// transcript is a Feed that writes down its events.
type transcript []string

func (t *transcript) add(format string, args ...any) { *t = append(*t, fmt.Sprintf(format, args...)) }

func (t *transcript) Committed(ticket uint64)       { t.add("committed %d", ticket) }
func (t *transcript) Behind(queue uint64, is bool)  { t.add("%d behind %v", queue, is) }
func (t *transcript) Rewound(queue uint64)          { t.add("%d rewound", queue) }
func (t *transcript) Expired(queue uint64, n int64) { t.add("%d expired %d", queue, n) }
func (t *transcript) Deleted(queue uint64, n int64) { t.add("%d deleted %d", queue, n) }

func (t *transcript) Lapsed(queue uint64) { t.add("%d lapsed", queue) }

func (t *transcript) Scanned(token, id uint64, data []byte) { t.add("scan %d #%d %s", token, id, data) }

func (t *transcript) ScanEnded(token, last uint64, more bool) {
	t.add("scan %d ended at %d, more %v", token, last, more)
}

func (t *transcript) Recalled(owner uint64, slot uint32, data []byte) {
	t.add("hold %d/%d %q %v", owner, slot, data, data != nil)
}

func (t *transcript) Message(queues []uint64, id uint64, data []byte) {
	t.add("%v #%d %s", queues, id, data)
}

// script is a store that moves only when told to.
type script struct {
	*testing.T
	*Store
	disk *simdisk.Disk
	time time.Time
}

func newScript(t *testing.T, o Options) *script {
	s := &script{T: t, disk: simdisk.New(1 << 30), time: time.UnixMilli(1000)}
	s.open(o)
	return s
}

func (s *script) open(o Options) {
	s.Helper()
	o.Disk, o.Now, o.Manual = s.disk, func() time.Time { return s.time }, true
	var err error
	s.Store, err = Open(o)
	must(s.T, err)
}

// settle runs the store until it has nothing to do now, and says if it ever will.
func (s *script) settle() (idle bool) {
	for {
		switch now, next := s.turn(); {
		case len(s.reads) > 0:
			s.fetch(&reader{catalog: &s.catalog}, <-s.reads)
		case len(s.cycles) > 0:
			s.runCycle(<-s.cycles)
		case next == 0 || next > now:
			return next == 0
		}
	}
}

func (s *script) pass(d time.Duration) (idle bool) {
	for end := s.time.Add(d); s.time.Before(end); idle = s.settle() {
		s.time = s.time.Add(50 * time.Millisecond)
	}
	return idle
}

func (s *script) expect(j *Journal, want ...string) {
	s.Helper()
	j.Submit()
	s.settle()
	var have transcript
	if j.Poll(&have); !slices.Equal(have, want) {
		s.Fatalf("events:\nhave %q\nwant %q", have, want)
	}
}

func add(j *Journal, deadline int64, text string, queues ...uint64) {
	addMarked(j, deadline, 0, text, queues...)
}

func addMarked(j *Journal, deadline int64, marks uint8, text string, queues ...uint64) {
	j.Append(queues, deadline, marks, []byte(text[:1]), []byte(text[1:]))
}
