package packet

import "fmt"

// A Reason is an MQTT 5 reason code.
type Reason uint8

// The reason codes that Rota sends or acts on.
const (
	Success                Reason = 0x00
	DisconnectWithWill     Reason = 0x04
	NoMatchingSubscribers  Reason = 0x10
	NoSubscriptionExisted  Reason = 0x11
	Unspecified            Reason = 0x80
	Malformed              Reason = 0x81
	ProtocolError          Reason = 0x82
	ImplementationSpecific Reason = 0x83
	UnsupportedVersion     Reason = 0x84
	ClientIDNotValid       Reason = 0x85
	BadLogin               Reason = 0x86
	NotAuthorized          Reason = 0x87
	ServerUnavailable      Reason = 0x88
	ServerBusy             Reason = 0x89
	ServerShuttingDown     Reason = 0x8B
	BadAuthMethod          Reason = 0x8C
	KeepAliveTimeout       Reason = 0x8D
	SessionTakenOver       Reason = 0x8E
	TopicFilterInvalid     Reason = 0x8F
	TopicNameInvalid       Reason = 0x90
	PacketIDNotFound       Reason = 0x92
	ReceiveMaximumExceeded Reason = 0x93
	TopicAliasInvalid      Reason = 0x94
	PacketTooLarge         Reason = 0x95
	QuotaExceeded          Reason = 0x97
	AdministrativeAction   Reason = 0x98
)

// Failed reports whether r is a refusal.
func (r Reason) Failed() bool { return r >= Unspecified }

func (r Reason) String() string { return fmt.Sprintf("0x%02X", uint8(r)) }

// An Error is a refusal: a code for the client, and the cause in words.
// Functions return it by its own type, so that callers can answer with it.
type Error struct {
	Reason Reason
	Cause  string
}

// Errorf returns an Error. Give text from a client to it with %.64q.
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Cause }
