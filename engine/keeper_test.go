package engine_test

import (
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
)

// A keeper commits only when its test says so.
type keeper struct {
	values            []engine.Retained
	kept              uint64
	behind, leaseless bool
}

func (k *keeper) Stamp() uint64        { return uint64(len(k.values) + 1) }
func (k *keeper) Kept() uint64         { return k.kept }
func (k *keeper) Heard(string, uint64) {}
func (k *keeper) Behind() bool         { return k.behind }
func (k *keeper) HasLease() bool       { return !k.leaseless }

func (k *keeper) Keep(_ string, value engine.Retained) uint64 {
	k.values = append(k.values, value)
	return uint64(len(k.values))
}

func keptWorld(t *testing.T) (*world, *keeper) {
	k := new(keeper)
	return newWorld(t, 1, func(o *engine.Options) { o.Cluster = &engine.ClusterOptions{Keeper: k} }), k
}

func TestRetainedPublishWaitsForTheKeeper(t *testing.T) {
	w, k := keptWorld(t)
	c := w.newClient(0, false, 0)
	send := func(qos uint8) *message {
		defer w.settle()
		return c.send(message{topic: "t", qos: qos, size: 8, retain: true})
	}
	first, second := send(1), send(1)
	w.expect(c.host.Committed() < first.ticket, "acknowledged before it was kept")
	k.kept, k.behind = 1, true
	w.WakeLoops()
	w.settle()
	w.expect(c.host.Committed() == first.ticket && first.ticket < second.ticket, "ticket %d is committed", c.host.Committed())

	send(0)
	w.expect(len(c.held) == 1 && len(k.values) == 2, "with the keeper behind, %d are held and %d passed on", len(c.held), len(k.values))
	k.behind = false
	w.WakeLoops()
	w.settle()
	w.expect(len(c.held) == 0 && len(k.values) == 3, "once it has caught up, %d are held and %d passed on", len(c.held), len(k.values))

	k.behind, k.leaseless = true, true
	w.expect(send(1).status == engine.NoMajority, "QoS 1 was not refused without a lease")
	send(0)
	w.expect(len(c.held) == 0 && len(k.values) == 3 && w.stats().Dropped[engine.DropNotRetained] == 1, "QoS 0 was held or queued without a lease")
	c.host.LoseLease()
	w.expect(c.host.Committed() == second.ticket, "an abandoned message still holds tickets back")
}

func TestSettlingKeepsALaterValueUnlessItIsNamed(t *testing.T) {
	w, k := keptWorld(t)
	publisher := w.newClient(0, false, 0)
	older, newer := publisher.retain("t"), publisher.retain("t")
	retains := func(want ...int) {
		t.Helper()
		c := w.newClient(0, false, 10)
		c.replay("t", false)
		w.drain(c)
		w.expect(slices.Equal(c.numbers(), want), "got %v, want %v", c.numbers(), want)
	}
	w.SettleRetained("t", k.values[0], 0)
	retains(newer)
	w.SettleRetained("t", k.values[0], k.values[1].Stamp)
	retains(older)
	w.SettleRetained("t", engine.Retained{Stamp: 3}, 0)
	w.SettleRetained("t", k.values[1], 0)
	retains()
}
