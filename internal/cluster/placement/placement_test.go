package placement

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/config"
)

const replaceAfter = time.Minute

// A rig is a metadata group that commits at once, as seen by its leader, node 1.
type rig struct {
	*Placement
	t       *testing.T
	section section
	nodes   []meta.Presence
	joined  uint64
	woken   chan struct{}
	log     bytes.Buffer
}

func newRig(t *testing.T, size, partitions int, replicas config.Replicas) *rig {
	r := &rig{t: t, woken: make(chan struct{}, 1)}
	r.Placement = New(r, Options{Partitions: partitions, Replicas: replicas, ReplaceAfter: replaceAfter, Log: slog.New(slog.NewTextHandler(&r.log, nil))})
	for range size {
		r.add("")
	}
	r.review()
	return r
}

func (r *rig) AddSection(_ meta.SectionID, s meta.Section) { r.section = s.(section) }
func (*rig) SetSteward(meta.Steward)                       {}
func (*rig) HasLease() bool                                { return true }

func (r *rig) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r *rig) Leases() *meta.Leases {
	leases := meta.Leases{}
	for _, n := range r.nodes {
		leases[n.ID] = meta.Lease{Leased: n.Leased}
	}
	return &leases
}

func (r *rig) add(name string) uint64 {
	if r.joined++; name == "" {
		name = fmt.Sprint("n", r.joined)
	}
	r.nodes = append(r.nodes, meta.Presence{ID: r.joined, Name: name, Alive: true, Leased: true})
	return r.joined
}

// silence with 0 brings a node back.
func (r *rig) silence(id uint64, d time.Duration) {
	n := &r.nodes[id-1]
	n.Alive, n.Leased, n.Silent = d == 0, d == 0, d
}

func (r *rig) commit() {
	if commands := r.section.Take(0); commands != nil {
		r.apply(1, string(commands))
	}
	r.section.Taken()
}

func (r *rig) apply(from uint64, commands string) {
	if err := r.section.Apply(meta.Origin{Node: from}, []byte(commands)); err != nil {
		r.t.Fatal(err)
	}
}

// review returns how many replicas must be built, and requires that a second review changes nothing.
func (r *rig) review() (moves int) {
	r.t.Helper()
	before := r.Roster()
	r.section.Review(r.nodes)
	r.commit()
	if r.section.Review(r.nodes); r.section.Due() {
		r.t.Fatalf("the roster is not stable: %+v", r.Roster())
	}
	for i, share := range before.Shares {
		for _, id := range r.Roster().Shares[i].Nodes {
			if !slices.Contains(share.Nodes, id) {
				moves++
			}
		}
	}
	return moves
}

func (r *rig) ask(change func(context.Context, uint64) error, id uint64) error {
	done := make(chan error)
	go func() { done <- change(r.t.Context(), id) }()
	for {
		select {
		case err := <-done:
			return err
		case <-r.woken:
			r.commit()
		}
	}
}

func (r *rig) loads() (keeps, leads map[uint64]int) {
	keeps, leads = map[uint64]int{}, map[uint64]int{}
	for _, n := range r.Roster().Nodes {
		if n.Standing == meta.Active {
			keeps[n.ID], leads[n.ID] = 0, 0
		}
	}
	for _, share := range r.Roster().Shares {
		for _, id := range share.Nodes {
			keeps[id]++
		}
		leads[share.Leader]++
	}
	return keeps, leads
}

func spread(loads map[uint64]int) int {
	values := slices.Collect(maps.Values(loads))
	return slices.Max(values) - slices.Min(values)
}

func (r *rig) wantBalanced(replicas int) {
	r.t.Helper()
	for i, share := range r.Roster().Shares {
		distinct := slices.Compact(slices.Sorted(slices.Values(share.Nodes)))
		if len(share.Nodes) != replicas || len(distinct) != replicas || !slices.Contains(share.Nodes, share.Leader) {
			r.t.Fatalf("partition %d has %+v, want %d nodes", i, share, replicas)
		}
	}
	if keeps, leads := r.loads(); spread(keeps) > 1 || spread(leads) > 1 {
		r.t.Fatalf("the nodes keep %v and lead %v", keeps, leads)
	}
}

func TestGrowingClusterStaysBalancedAndMovesOnlyTheNewcomersShare(t *testing.T) {
	for _, partitions := range []int{1, 6, 7, 64, 255} {
		for _, replicas := range []config.Replicas{1, 2, 3, 5, config.AllReplicas} {
			r := newRig(t, 1, partitions, replicas)
			for size := 2; size <= 12; size++ {
				id := r.add("")
				moves := r.review()
				if keeps, _ := r.loads(); moves != keeps[id] {
					t.Fatalf("%d partitions of %v on %d nodes: %d moves for a share of %d", partitions, replicas, size, moves, keeps[id])
				}
				if replicas == config.AllReplicas {
					r.wantBalanced(size)
				} else {
					r.wantBalanced(min(size, int(replicas)))
				}
			}
		}
	}
}

func TestFoundersHaveTheirSharesBeforeTheirLeases(t *testing.T) {
	r := newRig(t, 0, 6, 3)
	for range 3 {
		id := r.add("")
		r.nodes[id-1].Voter, r.nodes[id-1].Leased = true, id == 1
	}
	r.review()
	r.wantBalanced(3)
}

func TestDownNodeKeepsItsReplicasForAWhile(t *testing.T) {
	r := newRig(t, 4, 6, 3)
	before, _ := r.loads()
	r.silence(2, replaceAfter-time.Second)
	if moves := r.review(); moves != 0 {
		t.Fatalf("%d replicas moved early", moves)
	}
	r.silence(2, replaceAfter)
	if moves := r.review(); moves != before[2] || r.Roster().Standing(2) != meta.Lost {
		t.Fatalf("%d replicas moved, of %d", moves, before[2])
	}
	r.wantBalanced(3)
	r.silence(2, 0)
	r.review()
	if keeps, _ := r.loads(); keeps[2] < 4 {
		t.Errorf("back again, it keeps %d", keeps[2])
	}
}

func TestLostNodeKeepsWhatNoOtherCanTake(t *testing.T) {
	r := newRig(t, 3, 6, 3)
	r.silence(2, replaceAfter)
	r.review()
	if keeps, leads := r.loads(); keeps[2] != 6 || leads[1] != 3 || leads[3] != 3 {
		t.Fatalf("the nodes keep %v and lead %v", keeps, leads)
	}
	r.add("")
	r.review()
	if keeps, _ := r.loads(); keeps[2] != 0 {
		t.Errorf("it still keeps %d", keeps[2])
	}
}

func TestWipedNodeTakesItsOldPlacesOnceItsOldSelfIsDead(t *testing.T) {
	r := newRig(t, 5, 6, 3)
	before, _ := r.loads()
	id := r.add("n2")
	if r.review(); r.Roster().Node(id) != nil {
		t.Fatal("two nodes have one name")
	}
	r.silence(2, time.Second)
	moves := r.review()
	if keeps, _ := r.loads(); moves != before[2] || keeps[id] != moves || r.Roster().Standing(2) != meta.Replaced {
		t.Errorf("%d moves led to %+v", moves, r.Roster())
	}
	if plan := r.Plan(); !slices.Equal(plan.Retired, []uint32{2}) || !slices.Contains(plan.Nodes, partition.Node{ID: id, Number: 6}) {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestRenamedNodeReplacesNobody(t *testing.T) {
	r := newRig(t, 3, 6, 3)
	r.silence(2, time.Second)
	r.nodes[0].Name, r.nodes[2].Name = "first", "n2"
	if r.review(); len(r.Roster().Retired) > 0 || r.Roster().Node(1).Name != "first" {
		t.Errorf("got %+v", r.Roster())
	}
}

func TestAnyHistoryEndsWithEveryReplicaOnAnActiveNode(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, 3, 1+random.IntN(20), 3)
		for range 30 {
			switch id := 1 + random.Uint64N(r.joined); random.IntN(7) {
			case 0:
				r.add("")
			case 1:
				r.silence(id, time.Duration(random.IntN(3))*replaceAfter/2)
			case 2:
				_ = r.ask(r.Drain, id)
			case 3:
				_ = r.ask(r.Remove, id)
			case 4:
				_ = r.ask(r.Undrain, id)
			default:
				r.silence(id, 0)
			}
			r.review()
			for _, share := range r.Roster().Shares {
				if len(share.Nodes) == 0 || slices.ContainsFunc(share.Nodes, func(id uint64) bool { return r.Roster().Node(id) == nil }) {
					t.Fatalf("seed %d: %+v", seed, r.Roster())
				}
			}
		}
		for _, n := range r.nodes {
			r.silence(n.ID, 0)
		}
		r.review()
		keeps, _ := r.loads()
		for id := range keeps {
			if r.Roster().Standing(id) != meta.Active || spread(keeps) > 1 || len(r.Roster().Shares[0].Nodes) != min(3, len(keeps)) {
				t.Fatalf("seed %d: %+v", seed, r.Roster())
			}
		}
	}
}

func TestDrainIsRefusedWithItsCause(t *testing.T) {
	r := newRig(t, 3, 6, 3)
	refused := func(id uint64, cause string) {
		t.Helper()
		if err := r.ask(r.Drain, id); !errors.Is(err, ErrImpossible) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	r.silence(3, time.Second)
	refused(3, "n3 is down")
	refused(2, "would have no majority, as n3 is down")
	if err := errors.Join(r.ask(r.Remove, 3), r.ask(r.Drain, 2)); err != nil {
		t.Fatal(err)
	}
	r.wantBalanced(1)
	refused(1, "no other node is up")
	if err := r.ask(r.Drain, 3); !errors.Is(err, ErrNoNode) {
		t.Errorf("got %v", err)
	}
	if err := r.ask(r.Undrain, 2); err != nil {
		t.Fatal(err)
	}
	r.wantBalanced(2)
}

func TestReplicasChangeOnceAllNodesAgree(t *testing.T) {
	r := newRig(t, 4, 6, 3)
	r.options.Replicas = config.AllReplicas
	for id := range uint64(4) {
		r.wantBalanced(3)
		r.apply(id+1, `{"wish":-1}`)
		r.review()
	}
	r.wantBalanced(4)
}

func TestOnlyTheFirstFoundersAndTheFirstOfTwoRostersCount(t *testing.T) {
	r := newRig(t, 3, 2, 3)
	r.apply(2, `{"founders":{"1":[7,8]},"roster":{"version":1}}`)
	r.Found(0, []uint64{1})
	r.apply(3, `{"founders":{"0":[5],"1":[9]}}`)
	r.commit()
	if p := r.Plan().Partitions; len(p) != 2 || !slices.Equal(p[0].Founders, []uint64{5}) || !slices.Equal(p[1].Founders, []uint64{7, 8}) {
		t.Errorf("got %+v", p)
	}
}

func TestLaterNodeHasNoPlanUntilItIsCurrentAndWarnsOfItsSettings(t *testing.T) {
	first := newRig(t, 3, 6, 3)
	first.Found(1, []uint64{4})
	first.commit()
	later := &rig{t: t}
	later.Placement = New(later, Options{Partitions: 8, Replicas: 2, Log: slog.New(slog.NewTextHandler(&later.log, nil))})
	if err := later.section.Restore(first.section.Snapshot()(), nil); err != nil || later.Plan() != nil {
		t.Fatalf("got %v and %v", later.Plan(), err)
	}
	later.commit()
	if !reflect.DeepEqual(later.Plan(), first.Plan()) {
		t.Errorf("got %+v", later.Plan())
	}
	if log := later.log.String(); !strings.Contains(log, "given=8 cluster=6") || !strings.Contains(log, "given=2 cluster=3") || first.log.Len() > 0 {
		t.Errorf("the logs are %q and %q", log, &first.log)
	}
}
