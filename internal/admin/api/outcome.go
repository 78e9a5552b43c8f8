package api

import (
	"fmt"
	"net/http"
)

// Version is in every reply of Amlen's shape.
const Version = "v1"

// A Code is one of Amlen's return codes.
type Code string

// The codes that Rota answers with.
const (
	Success          Code = "CWLNA6011"
	InUse            Code = "CWLNA0018"
	Internal         Code = "CWLNA0100"
	BadName          Code = "CWLNA0111"
	BadValue         Code = "CWLNA0112"
	NotFound         Code = "CWLNA0113"
	Required         Code = "CWLNA0134"
	BadRoute         Code = "CWLNA0137"
	Unavailable      Code = "CWLNA0167"
	Forbidden        Code = "CWLNA0180"
	NotAuthenticated Code = "CWLNA0181"
	Connected        Code = "CWLNA0213"
	Administrative   Code = "CWLNA0227"
	TooLarge         Code = "CWLNA0287"
	NotAllowed       Code = "CWLNA0372"
	ObjectInUse      Code = "CWLNA0376"
	BadBody          Code = "CWLNA6001"
)

// Status is the HTTP status that goes with the code.
func (c Code) Status() int {
	switch c {
	case Success:
		return http.StatusOK
	case NotAuthenticated:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case Internal:
		return http.StatusInternalServerError
	case Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// An Outcome is the reply to a change, and to any request that fails.
type Outcome struct {
	Version  string
	Code     Code
	Message  string
	Warnings []string `json:",omitempty"`
	Purged   *int64   `json:",omitempty"`
	// Nodes are those of a cluster on which the change was made.
	Nodes []string `json:",omitempty"`
}

// An Error is a refusal with its code.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}
