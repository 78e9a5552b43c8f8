package amqp

import (
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
)

type sentHead struct {
	durable      bool
	deliveryTime int64
	padding      int
}

func (h sentHead) message() (encoded []byte) {
	if h.durable {
		encoded = (&wire.Header{Durable: true}).Append(encoded)
	}
	if h.deliveryTime != 0 {
		var mark wire.Mark
		encoded, mark = wire.BeginAnnotations(encoded)
		encoded = wire.AppendTimestamp(wire.AppendSymbol(encoded, jms.DeliveryTimeAnnotation), h.deliveryTime)
		encoded = mark.End(wire.AppendSymbol(wire.AppendSymbol(encoded, "x-opt-padding"), strings.Repeat("x", h.padding)))
	}
	return wire.AppendData(encoded, []byte("body"))
}

func TestMessagesInheritNothingFromTheLastHead(t *testing.T) {
	heads := []sentHead{
		{}, {durable: true}, {deliveryTime: 1}, {durable: true, deliveryTime: 1},
		{durable: true, deliveryTime: 2}, {durable: true, deliveryTime: 3, padding: 200},
	}
	for _, a := range heads {
		for _, b := range heads {
			var p producer
			sent := []sentHead{a, b, b, a}
			messages := [][]byte{a.message(), b.message(), b.message(), a.message()}
			allocations := testing.AllocsPerRun(1, func() {
				for i, want := range sent {
					var sections wire.Message
					var properties wire.Properties
					err := p.decode(messages[i], &sections, &properties)
					if err != nil || sections.Header.Durable != want.durable || p.head.deliveryTime != want.deliveryTime {
						t.Errorf("message %d of %+v: durable %t, delivery time %d, %v", i, sent, sections.Header.Durable, p.head.deliveryTime, err)
					}
				}
			})
			if allocations != 0 {
				t.Errorf("%+v: %v allocations", sent, allocations)
			}
		}
	}
}
