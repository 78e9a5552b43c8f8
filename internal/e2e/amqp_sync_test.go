package e2e

import (
	"errors"
	"os"
	"testing"
	"time"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPAnswersWaitForTheDisk(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	type held struct {
		client  *rawAMQP
		provoke func()
		want    codec.Kind
	}
	cases := map[string]held{}
	// Each case has a queue with a delivery to settle, and a client of that name.
	add := func(name string, want codec.Kind, prepare func(c *rawAMQP, producer, consumer uint32, got []rawDelivery) func()) {
		c := openRawAMQP(t, b, name)
		producer, consumer := c.link(linkTo(name, "queue")), c.link(linkFrom("any", name, "queue"))
		c.send(producer, nil, "a")
		provoke := prepare(c, producer, consumer, c.has(consumer, 0, "a"))
		c.roundTrip(codec.KindNone)
		c.skipped = nil
		cases[name] = held{c, provoke, want}
	}
	add("send", codec.KindDisposition, func(c *rawAMQP, producer, _ uint32, _ []rawDelivery) func() {
		return func() { c.post(codec.Transfer{Handle: producer}, encodePersistent("b")) }
	})
	add("settle second", codec.KindDisposition, func(c *rawAMQP, _, _ uint32, got []rawDelivery) func() {
		return func() {
			c.put(&codec.Disposition{Role: codec.Receiver, First: got[0].id, State: codec.State{Kind: codec.KindAccepted}})
		}
	})
	for _, name := range []string{"commit sends", "commit acknowledgements"} {
		add(name, codec.KindDisposition, func(c *rawAMQP, producer, _ uint32, got []rawDelivery) func() {
			coordinator := c.coordinator()
			txn := c.declare(coordinator)
			if name == "commit sends" {
				c.send(producer, txn, "b")
			} else {
				c.settle(got, codec.KindAccepted, txn)
			}
			return func() { c.command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil)) }
		})
	}
	for kind, frame := range map[codec.Kind][]byte{
		codec.KindDetach: (&codec.Detach{Handle: 1}).Append(nil, 0), codec.KindEnd: new(codec.End).Append(nil, 0), codec.KindClose: new(codec.Close).Append(nil),
	} {
		add(kind.String(), kind, func(c *rawAMQP, _, _ uint32, got []rawDelivery) func() {
			return func() {
				c.settle(got, codec.KindAccepted, nil)
				c.write(frame)
			}
		})
	}
	for name, a := range map[string]codec.Attach{"subscribe": durably(linkFrom("S", "t")), "create a queue": linkTo("new", "queue")} {
		add(name, codec.KindAttach, func(c *rawAMQP, _, _ uint32, _ []rawDelivery) func() {
			a.Handle = 9
			return func() { c.put(&a) }
		})
	}
	add("unsubscribe", codec.KindDetach, func(c *rawAMQP, _, _ uint32, _ []rawDelivery) func() {
		handle := c.link(durably(linkFrom("S", "t")))
		return func() { c.put(&codec.Detach{Handle: handle, Closed: true}) }
	})

	syncs := holdSyncs(t, b)
	for _, test := range cases {
		test.provoke()
	}
	time.Sleep(300 * time.Millisecond)
	for name, test := range cases {
		if frame, err := test.client.read(5 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %q, %v before the sync", name, frame.Bytes, err)
		}
	}
	syncs.detach()
	for _, test := range cases {
		test.client.await(test.want)
	}
}
