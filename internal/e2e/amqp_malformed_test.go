package e2e

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"
	"time"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func frameAround(body []byte) []byte {
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(8+len(body))), 2, 0, 0, 0), body...)
}

func nestedLists(depth int) []byte {
	if depth == 0 {
		return codec.AppendNull(nil)
	}
	list, mark := codec.BeginList(nil)
	return mark.End(append(list, nestedLists(depth-1)...))
}

func TestAMQPBadGreetings(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	for _, first := range []string{"GET / HTTP/1.1\r\n", "AMQP\x00\x00\x09\x01", codec.HeaderTLS} {
		c := rawamqp.Dial(t, b)
		c.Write([]byte(first))
		c.ExpectHeader(codec.HeaderAMQP)
	}
	b.WaitLog("refused a connection", "not an AMQP 1.0 protocol header")
	for mechanism, want := range map[string]codec.SASLCode{"CRAM-MD5": codec.SASLBadCredentials, "PLAIN": codec.SASLOK} {
		c := rawamqp.Dial(t, b)
		c.Write((&codec.SASLInit{Mechanism: []byte(mechanism)}).Append([]byte(codec.HeaderSASL)))
		if c.ExpectHeader(codec.HeaderSASL); mechanism == "PLAIN" {
			c.Await(codec.KindSASLChallenge)
			c.Write((&codec.SASLResponse{Response: []byte("\x00user\x00secret")}).Append(nil))
		}
		var outcome codec.SASLOutcome
		if c.Must(outcome.Decode(c.Await(codec.KindSASLOutcome))); outcome.Code != want {
			t.Errorf("%s got code %d", mechanism, outcome.Code)
		}
	}
	c := rawamqp.Dial(t, b)
	c.Write(new(codec.Begin).Append([]byte(codec.HeaderAMQP), 0))
	c.ExpectHeader(codec.HeaderAMQP)
	c.Refused(c.AwaitClose(), codec.IllegalState, "begin came in place of open")
	c, _ = rawamqp.Try(t, b, codec.Open{IdleTimeoutMillis: 1})
	c.Refused(c.AwaitClose(), codec.InvalidField, "idle-time-out")
}

func TestAMQPConnectTimeoutEndsWithSASL(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--connect-timeout", "2s")
	patient := rawamqp.Dial(t, b)
	patient.Write((&codec.SASLInit{Mechanism: []byte("ANONYMOUS")}).Append([]byte(codec.HeaderSASL)))
	patient.ExpectHeader(codec.HeaderSASL)
	patient.Await(codec.KindSASLOutcome)
	silent := rawamqp.Dial(t, b)
	silent.Write([]byte(codec.HeaderAMQP))
	silent.ExpectHeader(codec.HeaderAMQP)
	silent.Refused(silent.AwaitClose(), codec.ResourceLimitExceeded, "connect timeout")
	patient.Write(new(codec.Open).Append([]byte(codec.HeaderAMQP)))
	patient.ExpectHeader(codec.HeaderAMQP)
	patient.Begin()
}

func TestAMQPBadFramesEndTheConnection(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	const producer, consumer = 0, 1
	deep, mark := codec.BeginMap(nil)
	deep = mark.End(append(codec.AppendSymbol(deep, "k"), nestedLists(codec.MaxDepth)...))
	part := func(id uint32) []byte {
		return (&codec.Transfer{DeliveryID: codec.Some(id), More: true}).Append(nil, 0)
	}
	for _, test := range []struct {
		input     []byte
		condition codec.Condition
		cause     string
	}{
		{[]byte{0, 1, 0, 1, 2, 0, 0, 0}, codec.FramingError, "past the limit of 65536"},
		{[]byte{0, 0, 0, 8, 1, 0, 0, 0}, codec.FramingError, "offset 4"},
		{frameAround([]byte{0x40}), codec.DecodeError, "no AMQP performative"},
		{frameAround([]byte{0, 0x53, 0x13, 0xc0, 50, 4}), codec.DecodeError, "cut short"},
		{(&codec.Flow{Properties: deep}).Append(nil, 0), codec.ResourceLimitExceeded, "limit of 32"},
		{new(codec.Open).Append(nil), codec.IllegalState, "open is not allowed"},
		{new(codec.SASLInit).Append(nil), codec.IllegalState, "sasl-init is not allowed"},
		{new(codec.Begin).Append(nil, 0), codec.IllegalState, "already has a session"},
		{new(codec.Begin).Append(nil, 4096), codec.FramingError, "limit of 4096 sessions"},
		{new(codec.Flow).Append(nil, 7), codec.IllegalState, "has no session"},
		{new(codec.Attach).Append(nil, 0), codec.HandleInUse, "handle 0"},
		{(&codec.Detach{Handle: 9}).Append(nil, 0), codec.UnattachedHandle, "handle 9"},
		{(&codec.Transfer{Handle: consumer}).Append(nil, 0), codec.IllegalState, "the client receives"},
		{(&codec.Transfer{Handle: producer}).Append(nil, 0), codec.InvalidField, "delivery-id"},
		{append(part(0), part(1)...), codec.IllegalState, "before the last frame"},
	} {
		c := rawamqp.Open(t, b, "c")
		c.Link(rawamqp.To("t"))
		c.Link(rawamqp.From("any", "t"))
		c.Write(test.input)
		c.Refused(c.AwaitClose(), test.condition, test.cause)
		b.WaitLog("closed a connection", test.cause)
	}
	b.WaitMetric(0, "rota_subscriptions")
}

func TestAMQPBadMessagesEndTheLink(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-packet-size", "200KiB")
	c := rawamqp.Open(t, b, "c")
	consumer := c.Link(rawamqp.From("any", "t"))
	const tooMany = codec.MaxElements + 1
	nulls := append(binary.BigEndian.AppendUint32([]byte{0xf0, 0, 0, 0, 5}, tooMany), 0x40)
	for _, test := range []struct {
		transfer  codec.Transfer
		message   []byte
		condition codec.Condition
		cause     string
	}{
		{codec.Transfer{}, rawamqp.Persistent(strings.Repeat("x", 300<<10)), codec.MessageSizeExceeded, "limit of 204800"},
		{codec.Transfer{}, rawamqp.Persistent("cut short")[:12], codec.DecodeError, "message"},
		{codec.Transfer{}, codec.AppendSection(nil, codec.KindValue, nestedLists(codec.MaxDepth+1)), codec.ResourceLimitExceeded, "limit of 32"},
		{codec.Transfer{}, codec.AppendSection(nil, codec.KindValue, nulls), codec.ResourceLimitExceeded, "limit"},
		{codec.Transfer{MessageFormat: codec.Some[uint32](7)}, rawamqp.Persistent("a"), codec.NotImplemented, "message-format"},
		{codec.Transfer{Settled: true, State: codec.State{TxnID: []byte("?")}}, rawamqp.Persistent("a"), codec.TransactionUnknownID, "no such"},
	} {
		test.transfer.Handle = c.Link(rawamqp.To("t"))
		c.Post(test.transfer, test.message)
		c.Refused(c.AwaitDetach(), test.condition, test.cause)
		c.Put(&codec.Detach{Handle: test.transfer.Handle, Closed: true})
	}

	producer := c.Link(rawamqp.To("t"))
	c.Put(&codec.Transfer{Handle: producer, DeliveryID: codec.Some(c.NextID), More: true, Payload: rawamqp.Persistent("aborted")})
	c.Put(&codec.Transfer{Handle: producer, Aborted: true})
	c.NextID++
	c.Send(producer, nil, "good")
	c.Has(consumer, 0, "good")
}

func TestAMQPBadLinksAreRefused(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-subscriptions", "2")
	c := rawamqp.Open(t, b, "c")
	for address, cause := range map[string]string{"": "empty", "a/#/b": "after #", "$share/g/t": "reserved", "$queue/q": "reserved", "$temp-queue/#": "does not exist"} {
		c.Refuses(rawamqp.From("any", address), codec.NotFound, cause)
	}
	for selector, cause := range map[string]string{
		"a = = 1": "invalid selector", strings.Repeat("(", 200) + "a": "limit", strings.Repeat(" a", 20_000): "limit of 32768",
	} {
		c.Refuses(rawamqp.Filtered(rawamqp.From("any", "t"), codec.KindSelectorFilter, selector), codec.InvalidField, cause)
	}
	c.Refuses(rawamqp.To("a/+"), codec.NotFound, "wildcard")
	c.Refuses(codec.Attach{}, codec.InvalidField, "needs a target")
	c.Refuses(rawamqp.Durably(rawamqp.From("|2", "t")), codec.InvalidField, "subscription name")

	unknown, err := c.Attach(rawamqp.Filtered(rawamqp.From("any", "t"), 0x1234, "?"))
	if c.Must(err); unknown.Source.Filter.Len() != 0 {
		t.Error("a filter that is not applied was echoed")
	}
	c.Link(rawamqp.From("any", "t"))
	c.Refuses(rawamqp.From("any", "t"), codec.ResourceLimitExceeded, "limit of 2 consumers")
	c.Must(c.Detach(unknown.Handle, true))
	c.Link(rawamqp.From("any", "t"))

	var flood []byte
	for a := rawamqp.To("t"); a.Handle <= 10_000; a.Handle++ {
		numbered := a
		numbered.Handle += 100
		flood = numbered.Append(flood, 0)
	}
	c.Write(flood)
	c.Refused(c.AwaitClose(), codec.ResourceLimitExceeded, "limit of 10002 links")
	b.WaitMetric(0, "rota_memory_state_bytes")
}

func TestAMQPLinksCountAgainstTheMemoryBudget(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--memory", "32MiB")
	c := rawamqp.Open(t, b, "c")
	picky := rawamqp.Filtered(rawamqp.From("any", "q", "queue"), codec.KindSelectorFilter, "a = '"+strings.Repeat("x", 30_000)+"'")
	var err *codec.Error
	for links := 0; err == nil && links < 600; links++ {
		_, err = c.Attach(picky)
	}
	c.Refused(err, codec.ResourceLimitExceeded, "memory budget")

	rescuer := rawamqp.Open(t, b, "rescuer")
	rescuer.Has(rescuer.Link(rawamqp.From("any", "q", "queue")), 0)
	for channel := range uint16(8) {
		rescuer.Write(new(codec.Begin).Append(nil, channel+1))
	}
	rescuer.Refused(rescuer.AwaitClose(), codec.ResourceLimitExceeded, "memory budget")
	c.Close()
	c = rawamqp.Open(t, b, "c")
	for range 10 {
		c.Link(picky)
	}
}

func TestAMQPUnfinishedMessagesAreBounded(t *testing.T) {
	t.Parallel()
	// The loop's input limit is 4 MiB.
	b := rig.Start(t, "--loops", "1", "--memory", "32MiB", "--max-packet-size", "5MiB", "--stall-timeout", "500ms")
	start := func(c *rawamqp.Client, size int) {
		part := codec.Transfer{Handle: c.Link(rawamqp.To("t")), DeliveryID: codec.Some(c.NextID), More: true, Payload: make([]byte, 50_000)}
		c.NextID++
		c.Write(bytes.Repeat(part.Append(nil, 0), size/len(part.Payload)))
	}
	greedy := rawamqp.Open(t, b, "greedy")
	for _, size := range []int{5_000_000, 5_000_000, 500_000} {
		start(greedy, size)
	}
	greedy.Refused(greedy.AwaitClose(), codec.ResourceLimitExceeded, "unfinished messages are past the limit of 10485760")

	slow, next := rawamqp.Open(t, b, "slow"), rawamqp.Open(t, b, "next")
	start(slow, 5_000_000)
	slow.RoundTrip(codec.KindNone)
	began := time.Now()
	next.Send(next.Link(rawamqp.To("t")), nil, strings.Repeat("x", 200_000))
	if waited := time.Since(began); waited < 400*time.Millisecond {
		t.Errorf("a second large message was read after %v, while the first had the memory", waited)
	}
	slow.Refused(slow.AwaitClose(), codec.ResourceLimitExceeded, "too slowly")
}
