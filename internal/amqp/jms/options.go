package jms

import (
	"bytes"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
)

// The properties in which a publisher states options.
const (
	optionPrefix = "rota_"
	deliveryName = "rota_delivery"
	notifyName   = "rota_notify"
	keyName      = "rota_key"
)

// ReadOptions sets the options that a message's application properties state.
// A notice's own properties pass, so that a dead letter can be sent on.
func ReadOptions(properties wire.Map, m *engine.Message) *wire.Error {
	for key, value := range properties.All() {
		if name, _ := key.Text(); bytes.HasPrefix(name, []byte(optionPrefix)) && !isNoticeProperty(name) {
			if err := readOption(name, value, m); err != nil {
				return err
			}
		}
	}
	return nil
}

func readOption(name []byte, value wire.Value, m *engine.Message) *wire.Error {
	text, isText := value.Text()
	want := "a string"
	switch string(name) {
	case deliveryName:
		switch want = `"any" or "all"`; string(text) {
		case "any":
			m.Delivery = engine.Any
			return nil
		case "all":
			m.Delivery = engine.All
			return nil
		}
	case notifyName:
		flag, isFlag := value.Bool()
		switch want = `"true" or "false"`; {
		case flag || string(text) == "true":
			m.Notify = engine.Yes
			return nil
		case isFlag || string(text) == "false":
			m.Notify = engine.No
			return nil
		}
	case keyName:
		if isText {
			return nil
		}
	default:
		return wire.Errorf(wire.InvalidField, "property %.40q is not known: a message's options are %s, %s and %s",
			string(name), deliveryName, notifyName, keyName)
	}
	if !isText {
		return wire.Errorf(wire.InvalidField, "property %s has type %v: want %s", string(name), value.Type(), want)
	}
	return wire.Errorf(wire.InvalidField, "property %s is %.40q: want %s", string(name), string(text), want)
}
