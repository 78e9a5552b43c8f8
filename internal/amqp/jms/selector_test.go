package jms

import (
	"sync"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/engine"
)

const noHeaders = `JMSDeliveryMode = 'NON_PERSISTENT' AND JMSPriority = 4 AND JMSTimestamp = 0 AND JMSXDeliveryCount = 1
	AND JMSMessageID IS NULL AND JMSCorrelationID IS NULL AND JMSType IS NULL AND JMSXGroupID IS NULL
	AND JMSXGroupSeq IS NULL AND JMSXUserID IS NULL AND other IS NULL`

type selection struct {
	message *engine.Message
	text    string
}

// selections are true of their messages.
func selections(t *testing.T) []selection {
	with := func(p amqp.MessageProperties) *engine.Message { return fromAMQP(t, &amqp.Message{Properties: &p}) }
	rich := richAMQP(t, "x")
	return []selection{
		{fromAMQP(t, &amqp.Message{Value: "x"}), noHeaders},
		{rich, "JMSDeliveryMode = 'PERSISTENT' AND JMSPriority = 9 AND JMSXDeliveryCount = 3"},
		{rich, "JMSType = 'invoice' AND JMSXGroupID = 'g' AND JMSXGroupSeq = -1 AND JMSXUserID = 'ann'"},
		{rich, "JMSMessageID = 'ID:AMQP_BINARY:AB' AND JMSCorrelationID = 'ID:AMQP_UUID:01020000-0000-0000-0000-000000000000'"},
		{rich, "text = 'x' AND count = -3 AND paid AND exact = 0.1 AND share <> 0.1 AND share * 10 = 1 AND raw IS NOT NULL AND none IS NULL"},
		{fromMQTT(packets.Properties{}, "x"), noHeaders},
		{with(amqp.MessageProperties{CreationTime: new(time.UnixMilli(77))}), "JMSTimestamp = 77"},
		{with(amqp.MessageProperties{MessageID: "a", CorrelationID: "a"}), "JMSMessageID = 'ID:AMQP_NO_PREFIX:a' AND JMSCorrelationID = 'a'"},
		{with(amqp.MessageProperties{MessageID: "ID:a", CorrelationID: "ID:b"}), "JMSMessageID = 'ID:a' AND JMSMessageID <> JMSCorrelationID"},
		{
			with(amqp.MessageProperties{MessageID: uint64(7), CorrelationID: "ID:AMQP_ULONG:7"}),
			"JMSMessageID = 'ID:AMQP_ULONG:7' AND JMSCorrelationID = 'ID:AMQP_STRING:ID:AMQP_ULONG:7'",
		},
		{richMQTT("x"), "unit = 'K' AND area LIKE 'n%' AND JMSType = 'reading' AND JMSXGroupID = 'g' AND JMSCorrelationID LIKE 'ID:AMQP_UUID:0102%'"},
		{fromMQTT(packets.Properties{User: users("n", "3", "empty", "", "JMSPriority", "9")}, ""), "n = '3' AND NOT (n = 3) AND empty = '' AND JMSPriority = 4"},
		{fromMQTT(packets.Properties{CorrelationData: []byte{0xff}}, ""), "JMSCorrelationID = 'ID:AMQP_BINARY:FF'"},
	}
}

func compile(t testing.TB, s *Selectors, text string) engine.Selector {
	t.Helper()
	compiled, err := s.Compile(text)
	if err != nil || compiled.String() != text {
		t.Fatalf("%s: %v", text, err)
	}
	return compiled
}

func TestSelectorsReadBothFormats(t *testing.T) {
	s := NewSelectors(1)
	for _, test := range selections(t) {
		holds, opposite := compile(t, s, test.text), compile(t, s, "NOT ("+test.text+")")
		for _, m := range []*engine.Message{test.message, new(Converter).ToAMQP(test.message)} {
			if !holds.Selects(0, m) || opposite.Selects(0, m) {
				t.Errorf("in format %d, not true: %s", m.Format, test.text)
			}
		}
	}
}

func TestBlankAndBadSelectorsAreNil(t *testing.T) {
	for text, fails := range map[string]bool{"": false, " \r\n": false, "a =": true} {
		if compiled, err := NewSelectors(1).Compile(text); compiled != nil || (err != nil) != fails {
			t.Errorf("%q: %v, %v", text, compiled, err)
		}
	}
}

func TestLoopsSelectAtOnce(t *testing.T) {
	compiled := compile(t, NewSelectors(2), "JMSCorrelationID = 'a'")
	var loops sync.WaitGroup
	for loop, id := range []string{"a", "b"} {
		m := fromAMQP(t, &amqp.Message{Properties: &amqp.MessageProperties{CorrelationID: id}})
		loops.Go(func() {
			for range 10_000 {
				if compiled.Selects(loop, m) != (id == "a") {
					t.Errorf("loop %d saw the other's message", loop)
					return
				}
			}
		})
	}
	loops.Wait()
}

func TestSelectionDoesNotAllocate(t *testing.T) {
	s := NewSelectors(1)
	for _, test := range selections(t) {
		compiled := compile(t, s, test.text)
		if got := testing.AllocsPerRun(10, func() { compiled.Selects(0, test.message) }); got > 0 {
			t.Errorf("%v allocations: %s", got, test.text)
		}
	}
}
