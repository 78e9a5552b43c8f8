package store

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

// resum gives a changed file valid checksums, so that its decoders see the change.
func resum(id fileID, data []byte) {
	if len(data) < 2*fileHeaderSize+2*checksumSize {
		return
	}
	le.PutUint64(data[56:], xxhash.Sum64(data[:56]))
	if id.kind == kindCheckpoint {
		end := len(data)/2 - checksumSize
		le.PutUint64(data[end:], xxhash.Sum64(data[:end]))
		copy(data[len(data)/2:], data[:len(data)/2])
		return
	}
	var previous uint32
	for offset := int64(fileHeaderSize); offset+frameHeaderSize <= int64(len(data)); {
		frame := data[offset:]
		size := le.Uint64(frame[64:])
		if string(frame[:2]) != frameMagic || size > uint64(len(frame)-frameHeaderSize) {
			return
		}
		le.PutUint64(frame[72:], xxhash.Sum64(frame[frameHeaderSize:][:size]))
		le.PutUint32(frame[80:], previous)
		sum := headerSum(frame, id, offset)
		le.PutUint64(frame[88:], sum)
		previous, offset = uint32(sum), offset+frameHeaderSize+int64(size)
	}
}

func TestCheckpointWithAQueueTwiceIsDamaged(t *testing.T) {
	d := simdisk.New(1 << 30)
	for name, content := range readFiles(t, goldenDir) {
		data := []byte(content)
		if name == checkpointName {
			data[strings.Index(content, "\x01\x06thirds")] = 2 // the next queue's ID
			resum(fileID{kind: kindCheckpoint}, data)
		}
		must(t, writeFile(d, name, [][]byte{data}))
	}
	_, err := Open(Options{Disk: d, Manual: true})
	if damage, ok := errors.AsType[*DamageError](err); !ok || !strings.HasSuffix(damage.File, checkpointName) {
		t.Fatalf("Open gave %v", err)
	}
}

// FuzzDecoders patches a file of the golden store behind its checksums. Opening
// and reading it may fail, but must not panic or hang.
func FuzzDecoders(f *testing.F) {
	golden := readFiles(f, goldenDir)
	var names []string
	for name := range golden {
		names = append(names, name)
	}
	slices.Sort(names)
	random := seeded()
	for range 300 {
		file := random.IntN(len(names))
		offset := random.IntN(len(strings.TrimRight(golden[names[file]], "\x00")))
		f.Add(uint8(file), uint16(offset), []byte{byte(random.Uint32())})
	}
	header, err := decodeFileHeader([]byte(golden[checkpointName]))
	must(f, err)
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, patch []byte) {
		d := simdisk.New(1 << 30)
		for i, name := range names {
			data := []byte(golden[name])
			if i == int(file)%len(names) {
				id, ok := parseName(name)
				if id.store = header.store; !ok {
					id.kind = kindCheckpoint
				}
				copy(data[int(offset)%len(data):], patch)
				resum(id, data)
			}
			must(t, writeFile(d, name, [][]byte{data}))
		}
		stored, err := d.List()
		must(t, err)
		r := &replay{Store: newStore(Options{Disk: d}), names: stored}
		_, _ = r.verify(&meter{ctx: t.Context()})

		now := func() time.Time { return time.UnixMilli(goldenDeadline + 100) } // amid the deadlines
		opened, err := Open(Options{Disk: d, Now: now, Manual: true})
		if err != nil {
			return
		}
		s := &script{T: t, Store: opened}
		j := s.NewJournal(func() {})
		var queues []uint64
		_ = s.Objects(func(_, _ []byte) error { return nil })
		_ = s.Holds(func(uint64, uint32, uint64, int, []byte) error { return nil })
		_ = s.Queues(func(queue uint64, _ []byte, _ uint8) error {
			queues = append(queues, queue)
			j.Scan(1, queue, 0, 0, AllData, false, plenty, plenty)
			j.Scan(2, queue, 0, MarkNotify, MarkMovable, true, plenty, plenty)
			return nil
		})
		j.Submit()
		s.settle()
		for _, queue := range queues {
			j.Ack(queue, 45)
			j.Request(queue, plenty, plenty)
		}
		j.Submit()
		s.settle()
		s.QueueStats()
		_ = s.Close()
	})
}

// FuzzEntries patches one entry of a log. Whatever it then means, it must mean the
// same to a leader that feeds its queues and to a follower that replays it.
func FuzzEntries(f *testing.F) {
	a, log := author{random: seeded(), now: 1e12}, foundingSteps()
	for range 60 {
		log = append(log, a.write(log[len(log)-1], 2))
	}
	for range 150 {
		f.Add(uint8(a.upTo(60)), uint16(a.upTo(90)), []byte{byte(a.upTo(20))})
	}
	f.Fuzz(func(t *testing.T, which uint8, offset uint16, patch []byte) {
		entries := entriesOf(log[2:])
		patched := &entries[int(which)%len(entries)]
		if *patched = proto.CloneOf(*patched); len((*patched).Data) > 0 {
			copy((*patched).Data[int(offset)%len((*patched).Data):], patch)
		}
		open := func(d *simdisk.Disk) *rig {
			return openRig(t, Options{Disk: d, SegmentBytes: 32 << 10, Replicated: true, Founders: founders, Manual: true})
		}
		d := simdisk.New(1 << 30)
		leader, follower := open(simdisk.New(1<<30)), open(d)
		leader.store.SetLeading(func([]byte) {})
		leader.Request(1, plenty, plenty)
		leader.Request(2, 3, plenty)
		leader.Submit()
		must(t, leader.store.Save(committing(entries), entries, true))
		_, err := leader.store.Apply(entries, nil)
		must(t, err)
		must(t, follower.store.Save(committing(entries), entries, true))
		follower.store.Abandon()
		if have, want := sharedState(open(d).store), sharedState(leader.store); !reflect.DeepEqual(have, want) {
			t.Errorf("the follower has %v, and the leader %v", have, want)
		}
	})
}

func sharedState(s *Store) []any {
	queues, holds := map[uint64][]uint64{}, map[hold]bool{}
	for _, q := range s.queueList {
		s.endFeed(q)
		if ids, _ := s.unfedIDs(q, nil, 1<<20); len(ids) > 0 {
			queues[q.id] = ids
		}
	}
	for _, h := range s.holds.appendTo(nil) {
		holds[h] = true
	}
	return []any{s.index, s.nextID, queues, holds, s.objects, s.timeline, s.replica.appendShared(nil)}
}
