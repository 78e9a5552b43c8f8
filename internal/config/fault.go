package config

import (
	"errors"
	"fmt"
)

// Errors of tables and objects wrap one of these, unless they are about a bad value.
var (
	ErrMissing    = errors.New("is missing")
	ErrUnknownKey = errors.New("unknown key")
)

// A fault is an error that knows its place in the file.
type fault struct {
	at      location
	subject string // the table or setting in words; may be empty
	cause   error
}

func (f *fault) Error() string {
	if f.subject == "" {
		return f.cause.Error()
	}
	return f.subject + ": " + f.cause.Error()
}

func (f *fault) Unwrap() error { return f.cause }

// within places a fault of a field in its table. f may be nil.
func (f *fault) within(subject string, table ...string) *fault {
	if f != nil {
		f.at, f.subject = location(table).then(f.at...), subject
	}
	return f
}

func missing(key string) *fault {
	return &fault{at: location{key}, cause: fmt.Errorf("%s %w", key, ErrMissing)}
}

func faultAt(key, format string, args ...any) *fault {
	return &fault{at: location{key}, cause: fmt.Errorf(format, args...)}
}

// badValue is nil if cause is.
func badValue(key string, value any, cause error) *fault {
	if cause == nil {
		return nil
	}
	return faultAt(key, "%s: bad value %.100q: %w", key, fmt.Sprint(value), cause)
}
