package websocket

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// requestSizeMax bounds the opening request, cookies included.
const requestSizeMax = 32 << 10

const (
	acceptSuffix = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
	keySize      = 16
)

// A Refusal is an error that the client is told in HTTP.
type Refusal struct {
	Status int
	Cause  string
}

func refuse(status int, format string, args ...any) *Refusal {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Cause }

// Response is the refusal as it is sent.
func (r *Refusal) Response() []byte {
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nConnection: close\r\nSec-WebSocket-Version: 13\r\n"+
		"Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\nContent-Length: %d\r\n\r\n%s\n",
		r.Status, http.StatusText(r.Status), len(r.Cause)+1, r.Cause)
}

// RequestSize returns the size of the request's head in input, or 0 if it is
// incomplete. An earlier call was given the first searched bytes.
func RequestSize(input []byte, searched int) (int, *Refusal) {
	input = input[:min(len(input), requestSizeMax)]
	for i := max(searched, 2); i < len(input); i++ {
		if input[i] == '\n' && (input[i-1] == '\n' || input[i-1] == '\r' && input[i-2] == '\n') {
			return i + 1, nil
		}
	}
	if len(input) == requestSizeMax {
		return 0, refuse(http.StatusRequestHeaderFieldsTooLarge, "the HTTP request is past the limit of %d bytes", requestSizeMax)
	}
	return 0, nil
}

// Accept checks the head of a request, and returns the response that opens the
// connection. It takes the first of the client's subprotocols that is among
// those given; a client may also name none. Any path will do.
func Accept(head []byte, subprotocols []string, origins Origins) ([]byte, *Refusal) {
	request, err := http.ReadRequest(bufio.NewReaderSize(bytes.NewReader(head), min(len(head), 1<<10)))
	if err != nil {
		// The error quotes the line, which may hold a token.
		return nil, refuse(http.StatusBadRequest, "the HTTP request is malformed")
	}
	header := request.Header
	key := header.Get("Sec-WebSocket-Key")
	nonce, err := base64.StdEncoding.DecodeString(key)
	switch version := header.Get("Sec-WebSocket-Version"); {
	case request.Method != http.MethodGet || !request.ProtoAtLeast(1, 1) || request.Host == "" ||
		!hasToken(header, "Upgrade", "websocket") || !hasToken(header, "Connection", "upgrade"):
		return nil, refuse(http.StatusBadRequest, "the HTTP request does not open a WebSocket, which is all that this port takes")
	case version != "13":
		return nil, refuse(http.StatusUpgradeRequired, "WebSocket version %.16q is not supported: use 13", version)
	case err != nil || len(nonce) != keySize:
		return nil, refuse(http.StatusBadRequest, "Sec-WebSocket-Key is not %d bytes in base64", keySize)
	}
	if refusal := origins.check(request); refusal != nil {
		return nil, refusal
	}
	digest := sha1.Sum([]byte(key + acceptSuffix))
	response := []byte("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ")
	response = base64.StdEncoding.AppendEncode(response, digest[:])
	if offered := tokens(header, "Sec-WebSocket-Protocol"); len(offered) > 0 {
		i := slices.IndexFunc(offered, func(name string) bool { return slices.Contains(subprotocols, name) })
		if i < 0 {
			// Some clients put a token there, so the list is not repeated.
			return nil, refuse(http.StatusBadRequest, "no WebSocket subprotocol that the client offers is supported: use %q", subprotocols[0])
		}
		response = append(response, "\r\nSec-WebSocket-Protocol: "+offered[i]...)
	}
	return append(response, "\r\n\r\n"...), nil
}

func tokens(header http.Header, name string) []string {
	return strings.FieldsFunc(strings.Join(header.Values(name), ","), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

func hasToken(header http.Header, name, token string) bool {
	return slices.ContainsFunc(tokens(header, name), func(t string) bool { return strings.EqualFold(t, token) })
}
