package mqtt

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// optionPrefix marks the user properties that are Rota's. One that it does not
// understand is refused, as it would otherwise be silently ignored.
const optionPrefix = "rota_"

var errUnknownSubscribeOption = errors.New("a SUBSCRIBE takes rota_dispatch, rota_expiry, rota_max_deliveries and rota_selector")

// subscribeOptions returns what a SUBSCRIBE states for all its filters.
func (s *Server) subscribeOptions(request *packet.Subscribe) (engine.Spec, *packet.Error) {
	spec := engine.Spec{AnySelector: true}
	var seen []string
	for name, value := range request.UserProperties() {
		if !strings.HasPrefix(name, optionPrefix) {
			continue
		}
		if slices.Contains(seen, name) {
			return spec, repeatedOption(name)
		}
		seen = append(seen, name)
		var err error
		switch name {
		case "rota_dispatch":
			spec.Terms.Dispatch, err = engine.ParseDispatch(value)
		case "rota_expiry":
			spec.Terms.IdleExpiry, err = parseLimit(value, "seconds", math.MaxUint32)
		case "rota_max_deliveries":
			spec.Terms.MaxDeliveries, err = parseLimit(value, "deliveries", math.MaxUint16)
		case "rota_selector":
			spec.AnySelector = false
			spec.Selector, err = s.options.CompileSelector(value)
		default:
			return spec, unknownOption(name, errUnknownSubscribeOption)
		}
		if err != nil {
			return spec, badOption(name, value, err)
		}
	}
	return spec, nil
}

func parseLimit(text, unit string, most int64) (int64, error) {
	if text == "unlimited" {
		return engine.Unlimited, nil
	}
	limit, err := strconv.ParseInt(text, 10, 64)
	if err != nil || limit < 1 || limit > most {
		return 0, fmt.Errorf("want a number of %s from 1 to %d, or unlimited", unit, most)
	}
	return limit, nil
}

var (
	errUnknownMessageOption = errors.New("a message takes rota_delivery, rota_notify and rota_key")
	errDelivery             = errors.New("want any or all")
	errNotify               = errors.New("want true or false")
)

// messageOptions are what a publisher states. The engine reads rota_key itself.
type messageOptions struct {
	delivery engine.Spread
	notify   engine.Choice
}

func readMessageOptions(properties []byte) (o messageOptions, _ *packet.Error) {
	keyed := false
	for name, value := range packet.UserProperties(properties) {
		if !bytes.HasPrefix(name, []byte(optionPrefix)) {
			continue
		}
		repeated := false
		switch string(name) {
		case "rota_delivery":
			repeated = o.delivery != 0
			if o.delivery = either(value, "any", engine.Any, "all", engine.All); o.delivery == 0 {
				return o, badOption(string(name), string(value), errDelivery)
			}
		case "rota_notify":
			repeated = o.notify != 0
			if o.notify = either(value, "true", engine.Yes, "false", engine.No); o.notify == 0 {
				return o, badOption(string(name), string(value), errNotify)
			}
		case "rota_key":
			repeated, keyed = keyed, true
		case "rota_reason", "rota_subscription", "rota_owner":
			// A failure notice has these, and may be published again as it is.
		default:
			return o, unknownOption(string(name), errUnknownMessageOption)
		}
		if repeated {
			return o, repeatedOption(string(name))
		}
	}
	return o, nil
}

// either returns the value of the word that text is, or 0.
func either[T ~uint8](text []byte, one string, first T, other string, second T) T {
	switch string(text) {
	case one:
		return first
	case other:
		return second
	}
	return 0
}

func unknownOption(name string, known error) *packet.Error {
	return packet.Errorf(packet.ImplementationSpecific, "unknown option %.64q: %v", name, known)
}

func repeatedOption(name string) *packet.Error {
	return packet.Errorf(packet.ImplementationSpecific, "option %s is given twice", name)
}

func badOption(name, value string, err error) *packet.Error {
	return packet.Errorf(packet.ImplementationSpecific, "option %s is %.64q: %v", name, value, err)
}
