package listener

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/rotamq/rota/internal/listener/proxy"
)

// The first bytes of two protocols.
const (
	tlsHandshake = 0x16
	mqttConnect  = 0x10
)

const (
	speaksTLS       = "TLS"
	speaksProxy     = "the PROXY protocol"
	speaksWebSocket = "WebSocket"
	speaksHTTP      = "HTTP"
	speaksUnknown   = "something unknown"
)

// recognize names the protocol of a client's first bytes.
func recognize(input []byte) string {
	switch {
	case len(input) == 0:
	case input[0] == tlsHandshake:
		return speaksTLS
	case input[0] == mqttConnect:
		return "plain MQTT"
	case bytes.HasPrefix(input, []byte("AMQP")):
		return "plain AMQP"
	case len(input) > len("PROXY") && proxy.Starts(input):
		return speaksProxy
	case !bytes.HasPrefix(input, []byte("GET ")):
	case bytes.Contains(bytes.ToLower(input[:min(len(input), 1<<10)]), []byte("websocket")):
		return speaksWebSocket
	default:
		return speaksHTTP
	}
	return speaksUnknown
}

func mismatch(spoken, expected string) error {
	if spoken == speaksProxy {
		return errors.New("a PROXY header came from an address that is not in the listener's proxy_from")
	}
	return fmt.Errorf("the client speaks %s where the listener expects %s", spoken, expected)
}
