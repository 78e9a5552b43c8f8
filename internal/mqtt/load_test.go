package mqtt

import (
	"slices"
	"testing"

	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

func TestOfTwoHoldsForOneSlotTheLaterWins(t *testing.T) {
	hold := func(slot, sequence uint32, partition uint8) shard.Hold {
		f := flight{sequence: sequence, awaits: packet.TypePubrec}
		return shard.Hold{Slot: slot, Partition: partition, Note: f.note()}
	}
	holds := []shard.Hold{
		hold(1, 5, 0),
		hold(2, 6, 0), hold(2, 9, 1), hold(2, 2, 2),
		hold(3, 1, 0), hold(3, 1<<32-1, 1), // the sequence has wrapped
	}
	var resolved [][2]shard.Hold
	latest := latestHolds(holds, func(keep, stale shard.Hold) { resolved = append(resolved, [2]shard.Hold{keep, stale}) })
	if want := []shard.Hold{holds[0], holds[2], holds[4]}; !slices.Equal(latest, want) {
		t.Errorf("kept %v, want %v", latest, want)
	}
	if want := [][2]shard.Hold{{holds[2], holds[1]}, {holds[2], holds[3]}, {holds[4], holds[5]}}; !slices.Equal(resolved, want) {
		t.Errorf("resolved %v, want %v", resolved, want)
	}
}
