package wire

import "fmt"

// A Kind is the numeric descriptor of a described type.
type Kind uint64

// The described types of AMQP 1.0, and the two filters that JMS uses.
const (
	KindNone Kind = 0 // not described, or absent

	KindOpen        Kind = 0x10
	KindBegin       Kind = 0x11
	KindAttach      Kind = 0x12
	KindFlow        Kind = 0x13
	KindTransfer    Kind = 0x14
	KindDisposition Kind = 0x15
	KindDetach      Kind = 0x16
	KindEnd         Kind = 0x17
	KindClose       Kind = 0x18
	KindError       Kind = 0x1d

	KindReceived Kind = 0x23
	KindAccepted Kind = 0x24
	KindRejected Kind = 0x25
	KindReleased Kind = 0x26
	KindModified Kind = 0x27

	KindSource                    Kind = 0x28
	KindTarget                    Kind = 0x29
	KindDeleteOnClose             Kind = 0x2b
	KindDeleteOnNoLinks           Kind = 0x2c
	KindDeleteOnNoMessages        Kind = 0x2d
	KindDeleteOnNoLinksOrMessages Kind = 0x2e

	KindCoordinator        Kind = 0x30
	KindDeclare            Kind = 0x31
	KindDischarge          Kind = 0x32
	KindDeclared           Kind = 0x33
	KindTransactionalState Kind = 0x34

	KindSASLMechanisms Kind = 0x40
	KindSASLInit       Kind = 0x41
	KindSASLChallenge  Kind = 0x42
	KindSASLResponse   Kind = 0x43
	KindSASLOutcome    Kind = 0x44

	KindHeader                Kind = 0x70
	KindDeliveryAnnotations   Kind = 0x71
	KindMessageAnnotations    Kind = 0x72
	KindProperties            Kind = 0x73
	KindApplicationProperties Kind = 0x74
	KindData                  Kind = 0x75
	KindSequence              Kind = 0x76
	KindValue                 Kind = 0x77
	KindFooter                Kind = 0x78

	KindNoLocalFilter  Kind = 0x0000468c_00000003
	KindSelectorFilter Kind = 0x0000468c_00000004

	// KindUnknown stands for any descriptor that has no number here.
	KindUnknown Kind = 1<<64 - 1
)

// kindNames holds the three parts of each symbolic descriptor.
var kindNames = map[Kind]struct{ domain, name, source string }{
	KindOpen:                      {"amqp", "open", "list"},
	KindBegin:                     {"amqp", "begin", "list"},
	KindAttach:                    {"amqp", "attach", "list"},
	KindFlow:                      {"amqp", "flow", "list"},
	KindTransfer:                  {"amqp", "transfer", "list"},
	KindDisposition:               {"amqp", "disposition", "list"},
	KindDetach:                    {"amqp", "detach", "list"},
	KindEnd:                       {"amqp", "end", "list"},
	KindClose:                     {"amqp", "close", "list"},
	KindError:                     {"amqp", "error", "list"},
	KindReceived:                  {"amqp", "received", "list"},
	KindAccepted:                  {"amqp", "accepted", "list"},
	KindRejected:                  {"amqp", "rejected", "list"},
	KindReleased:                  {"amqp", "released", "list"},
	KindModified:                  {"amqp", "modified", "list"},
	KindSource:                    {"amqp", "source", "list"},
	KindTarget:                    {"amqp", "target", "list"},
	KindDeleteOnClose:             {"amqp", "delete-on-close", "list"},
	KindDeleteOnNoLinks:           {"amqp", "delete-on-no-links", "list"},
	KindDeleteOnNoMessages:        {"amqp", "delete-on-no-messages", "list"},
	KindDeleteOnNoLinksOrMessages: {"amqp", "delete-on-no-links-or-messages", "list"},
	KindCoordinator:               {"amqp", "coordinator", "list"},
	KindDeclare:                   {"amqp", "declare", "list"},
	KindDischarge:                 {"amqp", "discharge", "list"},
	KindDeclared:                  {"amqp", "declared", "list"},
	KindTransactionalState:        {"amqp", "transactional-state", "list"},
	KindSASLMechanisms:            {"amqp", "sasl-mechanisms", "list"},
	KindSASLInit:                  {"amqp", "sasl-init", "list"},
	KindSASLChallenge:             {"amqp", "sasl-challenge", "list"},
	KindSASLResponse:              {"amqp", "sasl-response", "list"},
	KindSASLOutcome:               {"amqp", "sasl-outcome", "list"},
	KindHeader:                    {"amqp", "header", "list"},
	KindDeliveryAnnotations:       {"amqp", "delivery-annotations", "map"},
	KindMessageAnnotations:        {"amqp", "message-annotations", "map"},
	KindProperties:                {"amqp", "properties", "list"},
	KindApplicationProperties:     {"amqp", "application-properties", "map"},
	KindData:                      {"amqp", "data", "binary"},
	KindSequence:                  {"amqp", "amqp-sequence", "list"},
	KindValue:                     {"amqp", "amqp-value", "*"},
	KindFooter:                    {"amqp", "footer", "map"},
	KindNoLocalFilter:             {"apache.org", "no-local-filter", "list"},
	KindSelectorFilter:            {"apache.org", "selector-filter", "string"},
}

var kindsBySymbol = func() map[string]Kind {
	kinds := make(map[string]Kind, len(kindNames))
	for kind, n := range kindNames {
		kinds[n.domain+":"+n.name+":"+n.source] = kind
	}
	return kinds
}()

func (k Kind) String() string {
	switch n, known := kindNames[k]; {
	case known:
		return n.name
	case k == KindNone:
		return "a value without a descriptor"
	case k == KindUnknown:
		return "an unknown descriptor"
	}
	return fmt.Sprintf("descriptor %#x", uint64(k))
}

// Described returns the kind of a described value, whether its descriptor is a
// number or a symbol, and the value described. Any other value comes back
// unchanged, with KindNone.
func (v Value) Described() (Kind, Value) {
	if len(v) > 3 && v[0] == codeDescribed && v[1] == codeSmallUlong && v[2] != 0 {
		return Kind(v[2]), v[3:]
	}
	descriptor := v.Descriptor()
	if descriptor == nil {
		return KindNone, v
	}
	kind := KindUnknown
	switch descriptor.Type() {
	case TypeUlong:
		if number, _ := descriptor.Uint(); number != 0 {
			kind = Kind(number)
		}
	case TypeSymbol:
		symbol, _ := descriptor.Text()
		if named, ok := kindsBySymbol[string(symbol)]; ok {
			kind = named
		}
	}
	return kind, v[1+len(descriptor):]
}

// Descriptor returns the descriptor of a described value, or nil.
func (v Value) Descriptor() Value {
	if len(v) == 0 || v[0] != codeDescribed {
		return nil
	}
	n := measure(v[1:])
	if n < 0 {
		return nil
	}
	return v[1 : 1+n : 1+n]
}
