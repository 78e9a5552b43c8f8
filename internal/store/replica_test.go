package store

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store/disk"
	"github.com/rotamq/rota/internal/store/disk/simdisk"
)

// leader is a replica that is its own majority.
type leader struct {
	*rig
	Proposal Proposal
	number   uint64
	results  []Result
}

func openLeader(tb testing.TB, o Options) *leader {
	tb.Helper()
	o.Replicated, o.ReplicaID, o.Founders = true, 7, []uint64{7}
	l := &leader{rig: openRig(tb, o)}
	l.number = l.store.PositionOf(1).Number
	l.store.SetLeading(func([]byte) {})
	return l
}

// cut turns the proposal into the entry after the last.
func (l *leader) cut() []*raftpb.Entry {
	last, _ := l.store.LastIndex()
	l.number++
	data := AppendEntry(nil, Header{1, 1, l.number, time.Now().UnixMilli()}, &l.Proposal)
	l.Proposal.Reset()
	return []*raftpb.Entry{{Term: new(uint64(2)), Index: new(last + 1), Data: data}}
}

func committing(entries []*raftpb.Entry) *raftpb.HardState {
	return &raftpb.HardState{Term: new(uint64(2)), Vote: new(uint64(7)), Commit: entries[len(entries)-1].Index}
}

func (l *leader) decide() Result {
	entries := l.cut()
	err := l.store.Save(committing(entries), entries, true)
	if err == nil {
		l.results, err = l.store.Apply(entries, l.results[:0])
	}
	if err != nil {
		l.Fatal(err)
	}
	return l.results[0]
}

// publish appends payloads from..to-1 to queue 1, each in an entry of its own.
func (l *leader) publish(from, to, size int) (messages []string) {
	for n := from; n < to; n++ {
		data := payload(uint64(n), size)
		l.Proposal.Append([]uint64{1}, 0, 0, nil, data)
		l.decide()
		messages = append(messages, string(data))
	}
	return messages
}

// manualLeader has a clock that only pass moves.
func manualLeader(t *testing.T, o Options) (l *leader, pass func(time.Duration)) {
	now := time.Now()
	o.Manual, o.Now = true, func() time.Time { return now }
	if o.Disk == nil {
		o.Disk = simdisk.New(1 << 30)
	}
	l = openLeader(t, o)
	return l, func(d time.Duration) {
		for end := now.Add(d); !now.After(end); now = now.Add(100 * time.Millisecond) {
			for l.Submit(); l.store.Step(); {
			}
			l.Poll(l)
		}
	}
}

func TestReplicaQueuesComeAndGo(t *testing.T) {
	t.Parallel()
	l, pass := manualLeader(t, Options{})
	want := func(when string, queues ...uint64) {
		t.Helper()
		pass(0)
		if have := sortedKeys(l.store.QueueStats()); !slices.Equal(have, queues) {
			t.Fatalf("%s there are queues %v, want %v", when, have, queues)
		}
	}
	var gauge atomic.Int64
	other := newRig(t, l.store)
	l.Request(2, 10, plenty)
	l.Watch(3, &gauge)
	other.Request(4, 10, plenty)
	other.Submit()
	l.Request(5, 10, plenty)
	l.publish(0, 1, 10)
	want("at first", 1, 2, 3, 4, 5)

	l.Proposal.Ack(1, 1)
	l.Proposal.Append([]uint64{2, 3}, 0, 0, nil, []byte("fed"))
	l.decide()
	if l.Poll(l); !slices.Equal(l.fed[2], []uint64{2}) || gauge.Load() != 1 {
		t.Fatalf("when Apply returned, the feed had %v and the gauge %d", l.fed[2], gauge.Load())
	}
	l.Proposal.Ack(2, 2)
	l.Proposal.Ack(3, 2)
	l.decide()
	want("when empty", 2, 3, 4, 5)
	l.Forget(5)
	l.Forget(4) // another journal's
	want("after Forget", 2, 3, 4)
	other.Close()
	want("after Close", 2, 3)
	l.store.SetLeading(nil)
	l.Request(6, 10, plenty)
	want("on a follower", 3)
	l.Watch(3, nil)
	want("unwatched")
}

func TestOnlyTheLeaderExpires(t *testing.T) {
	t.Parallel()
	l, pass := manualLeader(t, Options{})
	l.store.SetLeading(nil)
	l.Proposal.Append([]uint64{1}, time.Now().UnixMilli(), 0, nil, []byte("plain"))
	l.Proposal.Append([]uint64{1}, time.Now().UnixMilli(), MarkNotify, nil, []byte("notify"))
	l.decide()
	pass(10 * time.Second)
	if _, next := l.store.turn(); next != 0 || l.lapsed[1] != 0 {
		t.Fatalf("an idle follower wants a turn at %d, and reported %d lapses", next, l.lapsed[1])
	}
	l.Close() // so that the next journal hears
	l.rig = newRig(t, l.store)
	var proposed []byte
	l.store.SetLeading(func(data []byte) { proposed = data })
	if pass(time.Second); l.store.Stats().Backlog != 2 || l.lapsed[1] == 0 {
		t.Fatalf("before the entry is applied: %+v, and %d lapses", l.store.Stats(), l.lapsed[1])
	}
	entries := l.cut()
	entries[0].Data = proposed
	must(t, l.store.Save(committing(entries), entries, false))
	_, err := l.store.Apply(entries, nil)
	must(t, err)
	if pass(0); l.store.Stats().Backlog != 1 || l.expired[1] != 1 {
		t.Fatalf("after it: %+v, and %d expired", l.store.Stats(), l.expired[1])
	}
}

func TestKeepHoldsBackSegments(t *testing.T) {
	t.Parallel()
	o := Options{Disk: simdisk.New(1 << 30), SegmentBytes: 16 << 10, KeepBytes: 200 << 10}
	l, pass := manualLeader(t, o)
	churn := func(entries int) (first uint64) {
		for range entries {
			l.Proposal.Put([]byte("k"), nil, payload(1, 900))
			l.decide()
		}
		pass(10 * time.Second)
		first, _ = l.store.FirstIndex()
		return first
	}
	l.store.Keep(30)
	if first := churn(150); first > 30 || first < 10 {
		t.Fatalf("the log begins at %d, to keep 30", first)
	}
	l.close()
	l, pass = manualLeader(t, o)
	pass(10 * time.Second)
	entries, err := l.store.Entries(30, 150, 10_000)
	if err != nil || len(entries) != 10 || entries[0].GetIndex() != 30 {
		t.Fatalf("after a restart, 10 kB has %d entries: %v", len(entries), err)
	}
	if first := churn(250); first < 190 || first > 210 {
		t.Fatalf("the log begins at %d, to keep 200 KiB of 400", first)
	}
	l.store.Keep(math.MaxUint64)
	sn, err := l.store.OpenSnapshot()
	must(t, err)
	if first := churn(100); first < 380 || first > 402 {
		t.Fatalf("the log begins at %d, with a snapshot at 401", first)
	}
	sn.Close()
	pass(10 * time.Second)
	if _, err := l.store.Entries(450, 451, 0); !errors.Is(err, raft.ErrCompacted) || l.store.Stats().Segments > 2 {
		t.Fatalf("with nothing to keep: %v, %+v", err, l.store.Stats())
	}
	if _, next := l.store.turn(); next != 0 {
		t.Errorf("an idle leader wants a turn at %d", next)
	}
}

func TestReplicaOnAFullDisk(t *testing.T) {
	t.Parallel()
	d := simdisk.New(4 << 20)
	l, pass := manualLeader(t, Options{Disk: d, Sharers: 2})
	var messages []string
	for !l.store.Full() {
		messages = append(messages, l.publish(len(messages), len(messages)+1, 20_000)...)
		pass(0)
	}
	if used := d.Used(); used < 2<<20 || used > 3<<20 {
		t.Errorf("it is full at %d bytes", used)
	}
	d.SetCapacity(d.Used())
	data := payload(0, 1<<20)
	l.Proposal.Append([]uint64{1}, 0, 0, nil, data)
	entries := l.cut()
	for range 3 {
		if err := l.store.Save(committing(entries), entries, true); !errors.Is(err, ErrShortage) {
			t.Fatalf("Save gave %v", err)
		}
		pass(time.Second)
	}
	l.Request(1, plenty, plenty)
	if pass(time.Second); len(l.fed[1]) != len(messages) {
		t.Errorf("while Save waits, %d messages of %d were fed", len(l.fed[1]), len(messages))
	}
	d.SetCapacity(64 << 20)
	must(t, l.store.Save(committing(entries), entries, true))
	if pass(time.Second); l.store.Full() {
		t.Error("it stays full")
	}
	l.store.Abandon()
	d.PowerCut(seeded(), 0)
	wantMessages(t, openLeader(t, Options{Disk: d}).backlog(1), append(messages, string(data)))
}

func TestApplyGoesOnDuringASync(t *testing.T) {
	t.Parallel()
	gate := &gatedDir{Dir: simdisk.New(1 << 30), entered: make(chan struct{}), open: make(chan struct{})}
	l := openLeader(t, Options{Disk: gate, Manual: true})
	l.Request(1, 10, plenty)
	l.Submit()
	l.Proposal.Append([]uint64{1}, 0, 0, nil, []byte("first"))
	first := l.cut()
	must(t, l.store.Save(committing(first), first, true))
	gate.shut.Store(true)
	second, saved := l.cut(), make(chan error)
	go func() { saved <- l.store.Save(nil, second, true) }()
	<-gate.entered
	_, err := l.store.Apply(first, nil)
	l.Poll(l)
	close(gate.open)
	must(t, errors.Join(err, <-saved))
	if l.data[1] != "first" {
		t.Errorf("fed %v", l.data)
	}
}

// gatedDir holds up the first sync of a segment after it is shut.
type gatedDir struct {
	disk.Dir
	shut          atomic.Bool
	entered, open chan struct{}
}

type gatedFile struct {
	disk.File
	dir *gatedDir
}

func (d *gatedDir) Open(name string) (disk.File, error) {
	f, err := d.Dir.Open(name)
	return gatedFile{f, d}, err
}

func (f gatedFile) Sync() error {
	if f.dir.shut.Swap(false) {
		close(f.dir.entered)
		<-f.dir.open
	}
	return f.File.Sync()
}

func TestReplicaRefusesMisuse(t *testing.T) {
	t.Parallel()
	entry := func(index, term uint64) []*raftpb.Entry { return []*raftpb.Entry{{Index: &index, Term: &term}} }
	for cause, misuse := range map[string]func(l *leader) error{
		"entry 4 of type 0 does not fit": func(l *leader) error { return l.store.Save(nil, entry(4, 2), true) },
		"entry 2 of type 0 does not fit": func(l *leader) error { return l.store.Save(nil, entry(2, 3), true) },
		"beyond the last entry":          func(l *leader) error { return l.store.Save(committing(entry(3, 2)), nil, true) },
		"term 1 comes after":             func(l *leader) error { return l.store.Save(&raftpb.HardState{Term: new(uint64(1))}, nil, true) },
		"was not saved": func(l *leader) error {
			_, err := l.store.Apply(entry(3, 2), nil)
			return err
		},
		"takes only proposals": func(l *leader) error {
			l.Ack(1, 1)
			l.Submit()
			return l.failure()
		},
		"the store is closed": func(l *leader) error {
			l.close()
			return l.store.Save(nil, entry(3, 2), true)
		},
	} {
		l := openLeader(t, Options{Disk: simdisk.New(1 << 30)})
		l.decide()
		if err := misuse(l); err == nil || IsDamage(err) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	for _, replicated := range []bool{false, true} {
		d := simdisk.New(1 << 30)
		openRig(t, Options{Disk: d, Replicated: replicated}).close()
		if _, err := Open(Options{Disk: d, Replicated: !replicated}); err == nil || IsDamage(err) || !strings.Contains(err.Error(), "single node's store") {
			t.Errorf("opening the other kind of store gave %v", err)
		}
	}
}

func TestImpossibleMembershipChangesNothing(t *testing.T) {
	t.Parallel()
	l := openLeader(t, Options{Disk: simdisk.New(1 << 30)})
	kind, data, err := raftpb.MarshalConfChange(&raftpb.ConfChange{Type: raftpb.ConfChangeRemoveNode.Enum(), NodeId: new(uint64(7))})
	must(t, err)
	entries := l.cut()
	entries[0].Type, entries[0].Data = &kind, data
	must(t, l.store.Save(committing(entries), entries, true))
	results, err := l.store.Apply(entries, nil)
	must(t, err)
	if members, _ := l.store.Membership(); results[0].Outcome != Malformed || !slices.Equal(members.GetVoters(), []uint64{7}) {
		t.Errorf("removing the last voter gave %+v and %v", results[0], members)
	}
}

func TestDamagedReplicaSaysSo(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(*leader) error{
		"entries": func(l *leader) error {
			if _, err := l.store.Entries(2, 30, math.MaxUint64); !errors.Is(err, raft.ErrCompacted) {
				l.Errorf("Raft would panic at %v", err)
			}
			return l.failure()
		},
		"feed": func(l *leader) error {
			l.Request(1, plenty, plenty)
			l.Submit()
			return l.failure()
		},
		"snapshot": func(l *leader) error {
			sn, err := l.store.OpenSnapshot()
			must(l, err)
			defer sn.Close()
			if err := sn.Send(l.Context(), io.Discard, nil); !IsDamage(err) {
				l.Errorf("Send gave %v", err)
			}
			return l.failure()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := Options{Dir: t.TempDir(), SegmentBytes: 16 << 10}
			l := openLeader(t, o)
			messages := l.publish(0, 30, 1000)
			l.close()
			flip(t, o.Dir, messages[3])
			l = openLeader(t, o)
			if err := read(l); !IsDamage(err) || !strings.Contains(err.Error(), "rebuilds") {
				t.Errorf("the store failed with %v", err)
			}
			_ = l.store.Close()
			if report, err := Verify(t.Context(), o.Dir, nil); err != nil || len(report.Damage) == 0 {
				t.Errorf("Verify found %v: %v", report.Damage, err)
			}
		})
	}
}

func TestRepairedReplicaKeepsTheRestUnderNoNodesID(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]int64{"before the checkpoint": 29, "after it": 20} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := Options{Dir: t.TempDir()}
			openLeader(t, o).close()
			checkpoint := filepath.Join(o.Dir, checkpointName)
			early, err := os.ReadFile(checkpoint)
			must(t, err)
			l := openLeader(t, o)
			messages := l.publish(0, 30, 1000)
			l.close()
			if name == "after it" {
				must(t, os.WriteFile(checkpoint, early, 0o600))
			}
			flip(t, o.Dir, messages[20])
			report, err := Repair(t.Context(), o.Dir, nil)
			must(t, err)
			var losses strings.Builder
			if must(t, report.WriteDamage(&losses)); !strings.Contains(losses.String(), "lost: ") || !report.Loses() {
				t.Errorf("Repair says: %s", &losses)
			}
			report, err = Verify(t.Context(), o.Dir, nil)
			if err != nil || len(report.Damage) > 0 || report.Replica.ID != repairedID {
				t.Fatalf("Verify found %+v: %v", report, err)
			}
			o.Replicated = true
			s, err := Open(o)
			must(t, err)
			if got := s.Stats().Backlog; got != want {
				t.Errorf("%d messages are left, want %d", got, want)
			}
			sn, err := s.OpenSnapshot()
			must(t, err)
			must(t, sn.Send(t.Context(), io.Discard, nil))
			sn.Close()
			must(t, s.Close())
		})
	}
}

// No witness follows the last sync here, so only the checkpoint knows of it.
func TestDamagedTailIsNotTorn(t *testing.T) {
	t.Parallel()
	o := Options{Dir: t.TempDir(), Replicated: true, Manual: true}
	l := openLeader(t, o)
	l.decide()
	l.Proposal.Put([]byte("k"), nil, []byte("an acknowledged entry"))
	must(t, l.store.Save(nil, l.cut(), true))
	l.close()
	flip(t, o.Dir, "an acknowledged entry")
	if _, err := Open(o); !IsDamage(err) {
		t.Errorf("Open gave %v", err)
	}
}

func TestToolsReadAReplica(t *testing.T) {
	t.Parallel()
	dir, restored := t.TempDir(), filepath.Join(t.TempDir(), "restored")
	l := openLeader(t, Options{Dir: dir, SegmentBytes: 16 << 10})
	messages := l.publish(0, 30, 1000)
	l.Proposal.DeleteQueue(1)
	must(t, l.store.Save(nil, l.cut(), true))

	report, err := Inspect(dir)
	must(t, err)
	var text, archive bytes.Buffer
	must(t, report.WriteContents(&text))
	for _, want := range []string{"last batch: 31,", "replica 7 term=2 vote=7 last-entry=32 voters=[7] learners=[]", "queue 1 messages=30"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
	must(t, Backup(t.Context(), dir, &archive, nil))
	_, err = Restore(t.Context(), restored, &archive, nil)
	must(t, err)
	wantMessages(t, openLeader(t, Options{Dir: restored}).backlog(1), messages)
}

// The sender compacts and reuses its files while the stream is under way.
func TestSnapshotOfABusyReplica(t *testing.T) {
	t.Parallel()
	l := openLeader(t, Options{Dir: t.TempDir(), SegmentBytes: 64 << 10, Now: hurried()})
	l.store.Keep(math.MaxUint64)
	messages := append(l.publish(0, 60, 5000), l.publish(60, 62, 300_000)...)
	sn, err := l.store.OpenSnapshot()
	must(t, err)
	l.Proposal.DeleteQueue(1)
	l.decide()
	l.nudged("the files to go", func() bool { return l.store.Stats().Segments <= 2 })

	from, to := io.Pipe()
	var done, total int64
	var work sync.WaitGroup
	work.Go(func() {
		defer sn.Close()
		to.CloseWithError(sn.Send(t.Context(), to, nil))
	})
	var installed *Store
	work.Go(func() {
		installed, err = Install(t.Context(), Options{Dir: t.TempDir(), ReplicaID: 8}, from, func(d, n int64) { done, total = d, n })
		from.CloseWithError(err)
	})
	l.publish(100, 160, 5000)
	work.Wait()
	must(t, err)
	defer func() { must(t, installed.Close()) }()

	hard, members, _ := installed.InitialState()
	if hard.GetTerm() != 2 || hard.GetVote() != 0 || hard.GetCommit() != 63 || installed.ReplicaID() != 8 || !slices.Equal(members.GetVoters(), []uint64{7}) {
		t.Errorf("replica %d has %v and %v", installed.ReplicaID(), hard, members)
	}
	if done != total || total < 900_000 || installed.PositionOf(1).Number != 62 {
		t.Errorf("progress %d of %d, position %+v", done, total, installed.PositionOf(1))
	}
	installed.SetLeading(func([]byte) {})
	wantMessages(t, newRig(t, installed).backlog(1), messages)
}

func TestInstallRefusesADamagedStream(t *testing.T) {
	t.Parallel()
	l := openLeader(t, Options{Disk: simdisk.New(1 << 30)})
	messages := l.publish(0, 20, 100)
	sn, err := l.store.OpenSnapshot()
	must(t, err)
	defer sn.Close()
	var stream bytes.Buffer
	must(t, sn.Send(t.Context(), &stream, nil))
	o, random := Options{Disk: simdisk.New(1 << 30), SegmentBytes: 4096, Replicated: true}, seeded()
	for range 50 {
		damaged := bytes.Clone(stream.Bytes())
		damaged[8+random.IntN(len(damaged)-8)] ^= 0x55
		if _, err := Install(t.Context(), o, bytes.NewReader(damaged), nil); err == nil || IsDamage(err) {
			t.Fatalf("Install gave %v", err)
		}
	}
	s, err := Install(t.Context(), o, &stream, nil)
	must(t, err)
	must(t, s.Close())
	wantMessages(t, openLeader(t, o).backlog(1), messages)
}

func TestSkewedClocksKeepTheTimelineShort(t *testing.T) {
	t.Parallel()
	var times timeline
	for id := range uint64(10_000) {
		times.noteSkewed(id+1, 1e12+int64(id)*10+int64(id%2)*5000)
	}
	if early := 1e12 + 90_000 - times.timeOf(9001); len(times) > 110 || early < 0 || early > timelineStep {
		t.Errorf("100 s took %d moments, and a time is %d ms early", len(times), early)
	}
}

func TestProposalDoesNotAllocate(t *testing.T) {
	var p, joined Proposal
	var entry []byte
	queues, data := []uint64{1, 2}, payload(1, 100)
	if allocs := testing.AllocsPerRun(10, func() {
		p.Reset()
		joined.Reset()
		p.RequireNoObject(data)
		p.Append(queues, 0, 0, data, data)
		p.Take(1, 2, 3, 4, 5)
		p.Ack(1, 2)
		joined.Join(&p)
		entry = AppendEntry(entry[:0], Header{}, &p, &joined)
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// BenchmarkReplicaPath is BenchmarkDurablePath's work for one replica, without Raft.
func BenchmarkReplicaPath(b *testing.B) {
	l := openLeader(b, Options{Dir: b.TempDir()})
	l.store.Keep(math.MaxUint64)
	l.onMessage = func(_ []uint64, id uint64, _ []byte) { l.Proposal.Ack(1, id) }
	l.Request(1, plenty, math.MaxInt)
	queues, body := []uint64{1}, payload(1, 100)
	b.ReportAllocs()
	for n := 0; b.Loop(); n++ {
		if l.Proposal.Append(queues, 0, 0, body[:20], body[20:]); n%1024 == 1023 {
			l.Submit()
			l.decide()
			l.Poll(l)
		}
	}
}

// A shortage can keep a deleted queue among those to spill until a checkpoint has begun.
func TestDeletedQueueStaysOutOfCheckpoints(t *testing.T) {
	t.Parallel()
	o := Options{Disk: simdisk.New(1 << 30), Manual: true}
	l := openLeader(t, o)
	s := l.store
	l.publish(0, 1, 10)
	s.markBulky(s.queues[1], &s.queues[1].pages[0])
	l.Proposal.DeleteQueue(1)
	messages := l.publish(1, 2, 10)
	must(t, s.beginCycle(new(cycle)))
	s.continueSnapshot(1)
	must(t, s.spill())
	for s.Step() {
	}
	s.Abandon()
	wantMessages(t, openLeader(t, Options{Disk: o.Disk}).backlog(1), messages)
}
