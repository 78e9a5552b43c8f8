package wire

import (
	"bytes"
	"fmt"
	"strings"
)

// A Condition is the symbol that classifies an Error.
type Condition string

// The conditions of AMQP 1.0 that Rota sends.
const (
	NotFound              Condition = "amqp:not-found"
	UnauthorizedAccess    Condition = "amqp:unauthorized-access"
	DecodeError           Condition = "amqp:decode-error"
	ResourceLimitExceeded Condition = "amqp:resource-limit-exceeded"
	NotAllowed            Condition = "amqp:not-allowed"
	InvalidField          Condition = "amqp:invalid-field"
	NotImplemented        Condition = "amqp:not-implemented"
	ResourceLocked        Condition = "amqp:resource-locked"
	ResourceDeleted       Condition = "amqp:resource-deleted"
	IllegalState          Condition = "amqp:illegal-state"
	FrameSizeTooSmall     Condition = "amqp:frame-size-too-small"

	ConnectionForced Condition = "amqp:connection:forced"
	FramingError     Condition = "amqp:connection:framing-error"

	HandleInUse      Condition = "amqp:session:handle-in-use"
	UnattachedHandle Condition = "amqp:session:unattached-handle"

	TransferLimitExceeded Condition = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   Condition = "amqp:link:message-size-exceeded"

	TransactionUnknownID Condition = "amqp:transaction:unknown-id"
	TransactionRollback  Condition = "amqp:transaction:rollback"
)

// An Error is a fault that a decoder found, or one that travels between peers.
// Unlike other decoded types it borrows nothing, as errors outlive their input.
type Error struct {
	Condition   Condition
	Description string
	Info        Map
}

// Errorf returns an error with a formatted description.
func Errorf(condition Condition, format string, args ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Description == "" {
		return string(e.Condition)
	}
	return string(e.Condition) + ": " + e.Description
}

// within says where a decoder found the fault.
func (e *Error) within(place string) *Error {
	return Errorf(e.Condition, "%s: %s", place, e.Description)
}

// Append appends e as a value, which is null if e is nil.
func (e *Error) Append(dst []byte) []byte {
	if e == nil {
		return AppendNull(dst)
	}
	dst, l := beginComposite(dst, KindError)
	dst = l.add(AppendSymbol(dst, e.Condition))
	if e.Description == "" {
		dst = l.add(AppendNull(dst))
	} else {
		dst = l.add(AppendString(dst, strings.ToValidUTF8(e.Description, "\ufffd")))
	}
	dst = l.add(AppendValue(dst, e.Info))
	return l.end(dst)
}

// An EncodedError is an Error still in its encoded form, or nil for none.
type EncodedError []byte

// Decode returns the error that e holds, or else the fault in its encoding.
func (e EncodedError) Decode() *Error {
	if e == nil {
		return nil
	}
	condition, description, info, err := errorFields(Value(e))
	if err != nil {
		return err
	}
	return &Error{Condition(condition), string(description), bytes.Clone(info)}
}

func errorFields(v Value) (condition, description []byte, info Map, err *Error) {
	var r reader
	r.openValue(v, KindError)
	condition = r.present(r.bytes("condition", TypeSymbol), "condition")
	description = r.bytes("description", TypeString)
	info = r.mapping("info")
	return condition, description, info, r.finish()
}

func (r *reader) encodedError() EncodedError {
	v := r.checked("error")
	if v == nil {
		return nil
	}
	if _, _, _, err := errorFields(v); err != nil {
		r.adopt(err, "error")
		return nil
	}
	return EncodedError(v)
}
