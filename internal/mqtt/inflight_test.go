package mqtt

import (
	"flag"
	"math"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/internal/mqtt/packet"
)

// TestMain fixes the seed; -rapid.seed=0 picks one at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var awaited = rapid.SampledFrom([]packet.Type{packet.TypePuback, packet.TypePubrec, packet.TypePubcomp})

func packetIDsOf(table *flights) (ids []uint16) {
	for _, f := range table.inOrder() {
		ids = append(ids, f.packetID)
	}
	return ids
}

func TestFlightsAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		firstID := uint16(rapid.Int16().Draw(t, "first ID")) // often near the wrap
		table := &flights{firstID: firstID, sequence: math.MaxUint32 - rapid.Uint32Max(40).Draw(t, "until the sequence wraps")}
		var order []uint16
		awaits := map[uint16]packet.Type{}
		pick := func(t *rapid.T) uint16 {
			if len(order) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(order)-1).Draw(t, "index")
			id := order[i]
			order = slices.Delete(order, i, i+1)
			return id
		}
		add := func(t *rapid.T, kind packet.Type) *flight {
			f := table.add(kind)
			if f.packetID == 0 || awaits[f.packetID] != 0 {
				t.Fatalf("packet ID %d is 0 or in use", f.packetID)
			}
			return f
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for range rapid.IntRange(1, 8).Draw(t, "count") {
					kind := awaited.Draw(t, "awaits")
					id := add(t, kind).packetID
					order, awaits[id] = append(order, id), kind
				}
			},
			"wrap IDs": func(t *rapid.T) {
				for range rapid.IntRange(1, 70000).Draw(t, "count") {
					table.remove(add(t, packet.TypePuback))
				}
			},
			"remove": func(t *rapid.T) {
				id := pick(t)
				table.remove(table.find(id))
				if delete(awaits, id); table.find(id) != nil {
					t.Fatalf("%d is still there", id)
				}
			},
			"move to back": func(t *rapid.T) {
				id := pick(t)
				table.moveToBack(table.find(id))
				order = append(order, id)
			},
			"restart": func(t *rapid.T) {
				restored := &flights{firstID: firstID}
				for _, id := range rapid.Permutation(order).Draw(t, "order") {
					restored.restore(flightOf(id, table.find(id).note(), 0))
				}
				table = restored
			},
			"": func(t *rapid.T) {
				if got := packetIDsOf(table); !slices.Equal(got, order) || int(table.count) != len(order) {
					t.Fatalf("%d flights in the order %v, want %v", table.count, got, order)
				}
				for id, kind := range awaits {
					if f := table.find(id); f == nil || f.awaits != kind {
						t.Fatalf("flight %d is %+v, and should await %v", id, f, kind)
					}
					if twin := id ^ 0x8000; awaits[twin] == 0 && table.find(twin) != nil {
						t.Fatalf("found %d, which only shares a slot with %d", twin, id)
					}
				}
			},
		})
	})
}

func TestFlightsUseEveryPacketID(t *testing.T) {
	table := new(flights)
	var order []uint16
	for range math.MaxUint16 {
		order = append(order, table.add(packet.TypePuback).packetID)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(order))); len(distinct) != math.MaxUint16 || distinct[0] != 1 {
		t.Fatalf("%d distinct packet IDs, from %d", len(distinct), distinct[0])
	}
	restored := new(flights)
	for _, id := range slices.Backward(order) {
		restored.restore(flightOf(id, table.find(id).note(), 0))
	}
	for _, table := range []*flights{table, restored} {
		if !slices.Equal(packetIDsOf(table), order) || table.find(0) != nil {
			t.Error("a full table is out of order, or has packet ID 0")
		}
		for _, id := range []uint16{math.MaxUint16, 1, 40000, 39999} {
			table.remove(table.find(id))
			if got := table.add(packet.TypePubrec).packetID; got != id {
				t.Errorf("got packet ID %d when only %d was free", got, id)
			}
		}
	}
}

func TestFreedPacketIDIsNotTheNextOne(t *testing.T) {
	table, previous := new(flights), uint16(0)
	for range 2 * math.MaxUint16 {
		f := table.add(packet.TypePuback)
		if f.packetID == previous {
			t.Fatalf("a repeated acknowledgement of %d would land on a new message", previous)
		}
		previous = f.packetID
		table.remove(f)
	}
}

func TestHoldNoteRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.Uint32Max(1<<28-1).Draw(t, "subscription identifier")
		want := flight{
			sequence: rapid.Uint32().Draw(t, "sequence"),
			size:     rapid.Int32Min(0).Draw(t, "size"),
			tag:      tag(id) | rapid.SampledFrom([]tag{0, tagRetain}).Draw(t, "retain"),
			packetID: rapid.Uint16Min(1).Draw(t, "packet ID"),
			awaits:   awaited.Draw(t, "awaits"),
			taken:    true,
		}
		if got := flightOf(want.packetID, want.note(), int(want.size)); got != want || got.tag.subscriptionID() != id {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

// Notes are on users' disks, so their layout cannot change.
func TestHoldNoteLayout(t *testing.T) {
	f := flight{sequence: 0x01020304, awaits: packet.TypePubrec, tag: tagRetain | 5}
	if got := f.note(); got != 0x01020304_50000005 {
		t.Errorf("the note is %#x", got)
	}
}
