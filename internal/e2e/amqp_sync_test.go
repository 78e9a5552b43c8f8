package e2e

import (
	"errors"
	"os"
	"testing"
	"time"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPAnswersWaitForTheDisk(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	type held struct {
		client  *rawamqp.Client
		provoke func()
		want    codec.Kind
	}
	cases := map[string]held{}
	// Each case has a queue with a delivery to settle, and a client of that name.
	add := func(name string, want codec.Kind, prepare func(c *rawamqp.Client, producer, consumer uint32, got []rawamqp.Delivery) func()) {
		c := rawamqp.Open(t, b, name)
		producer, consumer := c.Link(rawamqp.To(name, "queue")), c.Link(rawamqp.From("any", name, "queue"))
		c.Send(producer, nil, "a")
		provoke := prepare(c, producer, consumer, c.Has(consumer, 0, "a"))
		c.RoundTrip(codec.KindNone)
		c.Skipped = nil
		cases[name] = held{c, provoke, want}
	}
	add("send", codec.KindDisposition, func(c *rawamqp.Client, producer, _ uint32, _ []rawamqp.Delivery) func() {
		return func() { c.Post(codec.Transfer{Handle: producer}, rawamqp.Persistent("b")) }
	})
	add("settle second", codec.KindDisposition, func(c *rawamqp.Client, _, _ uint32, got []rawamqp.Delivery) func() {
		return func() {
			c.Put(&codec.Disposition{Role: codec.Receiver, First: got[0].ID, State: codec.State{Kind: codec.KindAccepted}})
		}
	})
	for _, name := range []string{"commit sends", "commit acknowledgements"} {
		add(name, codec.KindDisposition, func(c *rawamqp.Client, producer, _ uint32, got []rawamqp.Delivery) func() {
			coordinator := c.Coordinator()
			txn := c.Declare(coordinator)
			if name == "commit sends" {
				c.Send(producer, txn, "b")
			} else {
				c.Settle(got, codec.KindAccepted, txn)
			}
			return func() { c.Command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil)) }
		})
	}
	for kind, frame := range map[codec.Kind][]byte{
		codec.KindDetach: (&codec.Detach{Handle: 1}).Append(nil, 0), codec.KindEnd: new(codec.End).Append(nil, 0), codec.KindClose: new(codec.Close).Append(nil),
	} {
		add(kind.String(), kind, func(c *rawamqp.Client, _, _ uint32, got []rawamqp.Delivery) func() {
			return func() {
				c.Settle(got, codec.KindAccepted, nil)
				c.Write(frame)
			}
		})
	}
	for name, a := range map[string]codec.Attach{"subscribe": rawamqp.Durably(rawamqp.From("S", "t")), "create a queue": rawamqp.To("new", "queue")} {
		add(name, codec.KindAttach, func(c *rawamqp.Client, _, _ uint32, _ []rawamqp.Delivery) func() {
			a.Handle = 9
			return func() { c.Put(&a) }
		})
	}
	add("unsubscribe", codec.KindDetach, func(c *rawamqp.Client, _, _ uint32, _ []rawamqp.Delivery) func() {
		handle := c.Link(rawamqp.Durably(rawamqp.From("S", "t")))
		return func() { c.Put(&codec.Detach{Handle: handle, Closed: true}) }
	})

	syncs := holdSyncs(t, b)
	for _, test := range cases {
		test.provoke()
	}
	syncs.awaitSync(t)
	time.Sleep(300 * time.Millisecond) // for an answer that does not wait to come
	for name, test := range cases {
		if frame, err := test.client.Read(5 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %q, %v before the sync", name, frame.Bytes, err)
		}
	}
	syncs.detach()
	for _, test := range cases {
		test.client.Await(test.want)
	}
}
