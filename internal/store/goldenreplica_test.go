package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

// Like goldenDir, these must open for good. Round 1 of the replica is in its
// checkpoint, and round 2 only in its log. The snapshot has both.
const (
	goldenReplica  = "testdata/v1-replica"
	goldenSnapshot = "testdata/v1-replica.snapshot"
)

func TestGoldenReplicaOpens(t *testing.T) {
	t.Parallel()
	if report, err := Verify(t.Context(), goldenReplica, nil); err != nil || len(report.Damage) > 0 {
		t.Fatal(err, report.Damage)
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(goldenReplica)))
	r := openRig(t, Options{Dir: dir, Replicated: true})
	s := r.store
	hard, _, err := s.InitialState()
	must(t, err)
	if s.ReplicaID() != 7 || hard.GetTerm() != 3 || hard.GetVote() != 8 || hard.GetCommit() != 15 {
		t.Errorf("replica %d has %v", s.ReplicaID(), hard)
	}
	r.wantGoldenRounds()

	last, _ := s.LastIndex()
	tail, err := s.Entries(16, last+1, math.MaxUint64)
	if err != nil || len(tail) != 1 || tail[0].GetTerm() != 3 {
		t.Fatalf("the uncommitted entries are %v: %v", tail, err)
	}
	_, err = s.Apply(tail, nil)
	must(t, err)
	wantMessages(t, r.backlog(3), []string{"uncommitted"})
}

func TestGoldenSnapshotInstalls(t *testing.T) {
	t.Parallel()
	stream, err := os.ReadFile(goldenSnapshot)
	must(t, err)
	s, err := Install(t.Context(), Options{Disk: simdisk.New(1 << 30)}, bytes.NewReader(stream), nil)
	must(t, err)
	defer func() { must(t, s.Close()) }()
	newRig(t, s).wantGoldenRounds()

	newer := recompressed(t, stream, func(plain []byte) { plain[len(snapshotMagic)]++ })
	_, err = Install(t.Context(), Options{Disk: simdisk.New(1 << 30)}, newer, nil)
	if !errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), "format version 2, where this program reads 1") {
		t.Errorf("a newer snapshot: %v", err)
	}
}

func recompressed(t *testing.T, stream []byte, change func(plain []byte)) io.Reader {
	unzip, err := zstd.NewReader(nil)
	must(t, err)
	defer unzip.Close()
	plain, err := unzip.DecodeAll(stream, nil)
	must(t, err)
	change(plain)
	changed := new(bytes.Buffer)
	zip, err := newCompressor(changed)
	must(t, err)
	_, err = zip.Write(plain)
	must(t, errors.Join(err, zip.Close()))
	return changed
}

func (r *rig) wantGoldenRounds() {
	r.Helper()
	s := r.store
	s.SetLeading(func([]byte) {})
	members, context := s.Membership()
	have := []string{fmt.Sprintf("at %d, queues %v, objects %v, voters %v, learners %v, %s, fence %d",
		s.Applied(), sortedKeys(s.QueueStats()), r.objects(), members.Voters, members.Learners, context, s.PositionOf(3).Fence)}
	want := []string{"at 15, queues [1 2], objects map[key 1:value key 2:value], voters [7], learners [11 12 21 22], round 2, fence 2"}
	for round := uint64(1); round <= 2; round++ {
		holds, err := s.HoldsOf(round)
		must(r, err)
		for _, h := range holds {
			_, message, _, err := s.ReadHold(h.Owner, h.Slot)
			must(r, err)
			have = append(have, fmt.Sprintf("hold %d %d %s", h.Slot, h.Note, message))
		}
		have = append(append(have, fmt.Sprint(s.PositionOf(round))), r.backlog(round)...)
		r.scan(round, selection{only: MarkMovable, with: AllData}, func(_ uint64, data []byte) { have = append(have, "movable "+string(data)) })

		want = append(want, fmt.Sprintf("hold 1 11 %d/10", round), "hold 3 33 ", "hold 4 44 held", "{5 2 2 0}")
		for n := 20; n < 400; n += 10 {
			want = append(want, fmt.Sprintf("%d/%d", round, n))
		}
		want = append(want, "met", "met too", fmt.Sprintf("movable %d/200", round))
	}
	if !slices.Equal(have, want) {
		r.Errorf("have %q\nwant %q", have, want)
	}
}

// TestWriteGoldenReplica makes the fixtures for a new version, beside ROTA_GOLDEN_DIR. They
// have every kind of frame, record and checkpoint entry that only a replica has.
func TestWriteGoldenReplica(t *testing.T) {
	dir := goldenTarget(t) + "-replica"
	o := Options{Disk: simdisk.New(1 << 30), SegmentBytes: 4096, tune: func(t *tuning) { t.pageWords = 4 }}
	l, pass := manualLeader(t, o)
	l.goldenRound(1)
	pass(10 * time.Second)
	l.close()

	l, _ = manualLeader(t, o)
	l.goldenRound(2)
	for i, text := range []string{"superseded", "uncommitted"} {
		l.Proposal.Append([]uint64{3}, 0, 0, nil, []byte(text))
		term, data := uint64(2+i), AppendEntry(nil, Header{4, 6, 1, 3000}, &l.Proposal)
		hard := &raftpb.HardState{Term: &term, Vote: new(uint64(7 + i))}
		must(t, l.store.Save(hard, []*raftpb.Entry{{Term: &term, Index: new(l.store.Applied() + 1), Data: data}}, true))
		l.Proposal.Reset()
	}
	var stream bytes.Buffer
	sn, err := l.store.OpenSnapshot()
	must(t, err)
	must(t, sn.Send(t.Context(), &stream, nil))
	sn.Close()
	l.store.Abandon()
	export(t, o.Disk, dir)
	must(t, os.WriteFile(dir+".snapshot", stream.Bytes(), 0o644))
}

// goldenRound is a node, a queue and an owner of that number, in seven entries.
func (l *leader) goldenRound(round uint64) {
	p, queue, doomed, first := &l.Proposal, []uint64{round}, []uint64{99}, l.store.nextID
	commit := func(kind raftpb.EntryType, data []byte) {
		entries := []*raftpb.Entry{{Term: new(uint64(2)), Index: new(l.store.Applied() + 1), Type: &kind, Data: data}}
		must(l, l.store.Save(committing(entries), entries, true))
		_, err := l.store.Apply(entries, nil)
		must(l, err)
	}
	propose := func(h Header) {
		commit(raftpb.EntryNormal, AppendEntry(nil, h, p))
		p.Reset()
	}
	add := func(text string) {
		p.Append(queue, 0, 0, nil, []byte(text))
		p.EndGroup()
	}
	commit(raftpb.EntryNormal, nil)
	for n := range 400 {
		if n%10 != 0 {
			p.Append(doomed, 0, 0, nil, []byte("-"))
		} else {
			p.Append(queue, 0, MarkMovable*flag(n == 200), nil, fmt.Appendf(nil, "%d/%d", round, n))
		}
	}
	p.Append(queue, 1500, 0, nil, []byte("expired"))
	propose(Header{round, 5, 1, 1000})

	key := fmt.Appendf(nil, "key %d", round)
	p.Ack(round, first)
	p.Take(round, first+10, round, 1, 11)
	p.Take(round, first, round, 2, 22)
	p.Hold(round, 3, 33, 0)
	p.HoldNew(round, 4, 44, nil, []byte("held"))
	p.Hold(round, 5, 55, 0)
	p.Release(round, 5)
	p.Put(key, nil, []byte("value"))
	p.Put([]byte("gone"), nil, nil)
	p.Delete([]byte("gone"))
	p.DeleteQueue(doomed[0])
	p.Fence(3, round)
	p.RequireHold(round, 1)
	p.RequireObject(key)
	p.RequireQueued(round, first+20)
	add("met")
	p.RequireNoHold(round, 5)
	p.RequireNoObject([]byte("gone"))
	add("met too")
	p.RequireHold(round, 5)
	add("unmet")
	propose(Header{round, 5, 2, 1000})

	add("a duplicate")
	propose(Header{round, 5, 2, 1000})
	p.record(opExpire, round, 0, first+400)
	propose(Header{Time: 2000})

	learner := raftpb.ConfChangeAddLearnerNode.Enum()
	for _, change := range []raftpb.ConfChangeI{
		&raftpb.ConfChange{Type: learner, NodeId: new(10 + round)},
		&raftpb.ConfChangeV2{Changes: []*raftpb.ConfChangeSingle{{Type: learner, NodeId: new(20 + round)}}, Context: fmt.Appendf(nil, "round %d", round)},
	} {
		kind, data, err := raftpb.MarshalConfChange(change)
		must(l, err)
		commit(kind, data)
	}
}
