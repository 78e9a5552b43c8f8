package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// A scheme is a way to reach a broker.
type scheme struct{ secure, websocket bool }

var schemes = map[string]scheme{
	"mqtt": {}, "mqtts": {secure: true}, "ws": {websocket: true}, "wss": {secure: true, websocket: true},
}

const securePort = 8883

var defaultPorts = map[scheme]int{schemes["mqtt"]: 1883, schemes["mqtts"]: securePort, schemes["ws"]: 80, schemes["wss"]: 443}

// An endpoint is where a broker listens, and how.
type endpoint struct {
	scheme
	address string
	path    string      // with its query; for a WebSocket
	tls     *tls.Config // if secure
}

// applyURL takes the topic as it is written, since a filter's # is no fragment.
// Its errors leave the URL out, which may hold a password.
func (t *target) applyURL() error {
	name, rest, _ := strings.Cut(t.URL, "://")
	authority, path, hasPath := strings.Cut(rest, "/")
	parsed, err := url.Parse("mqtt://" + authority)
	var known bool
	t.scheme, known = schemes[strings.ToLower(name)]
	if !known || err != nil || parsed.Hostname() == "" || strings.ContainsAny(authority, "?#") {
		return errors.New("-L: want mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]/TOPIC, or ws[s]:// with a path for the topic")
	}
	t.Host = parsed.Hostname()
	switch {
	case !t.websocket:
		t.urlTopic = path
	case !hasPath:
		t.path = "/mqtt"
	default:
		t.path = "/" + path
		if _, err := url.ParseRequestURI(t.path); err != nil || strings.Contains(path, "#") {
			return errors.New("-L: the WebSocket's path is malformed; a topic goes after -t")
		}
	}
	if parsed.Port() != "" {
		port, err := strconv.ParseUint(parsed.Port(), 10, 16)
		if err != nil || port == 0 {
			return errors.New("-L: want a port from 1 to 65535")
		}
		t.Port = new(int(port))
	}
	if parsed.User != nil {
		password, _ := parsed.User.Password()
		t.Username, t.Password = parsed.User.Username(), cmp.Or(password, t.Password)
	}
	return nil
}

// resolveEndpoint follows mosquitto_pub, in which port 8883 and TLS each imply the other.
func (t *target) resolveEndpoint() (err error) {
	t.secure = t.secure || t.TLSOptions != TLSOptions{} || t.URL == "" && t.Port != nil && *t.Port == securePort
	host, port := strings.Trim(t.Host, "[]"), *cmp.Or(t.Port, new(defaultPorts[t.scheme]))
	switch {
	case host == "":
		return errors.New("-h: want a host")
	case strings.Contains(host, "://"):
		return errors.New("-h: want a host; a URL goes after -L")
	case port < 1 || port > math.MaxUint16:
		return fmt.Errorf("-p: want a port from 1 to 65535, not %d", port)
	}
	t.address = net.JoinHostPort(host, strconv.Itoa(port))
	if t.secure {
		t.tls, err = t.config(host)
	}
	return err
}

func (e *endpoint) dial(ctx context.Context) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", e.address)
	if err != nil {
		if opErr, ok := errors.AsType[*net.OpError](err); ok {
			err = opErr.Err
		}
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })() // ends a handshake
	conn := socket
	if e.secure {
		conn, err = startTLS(conn, e.tls)
	}
	if err == nil && e.websocket {
		conn, err = startWebSocket(conn, e.address, e.path)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return conn, nil
}

func startTLS(socket net.Conn, config *tls.Config) (net.Conn, error) {
	conn := tls.Client(socket, config)
	err := conn.Handshake()
	if err == nil {
		return conn, nil
	}
	hint := ""
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified && config.RootCAs == nil {
		hint = "; --cafile names the authority to trust"
	} else if len(conn.ConnectionState().PeerCertificates) == 0 && !unverified {
		hint = "; is this a TLS port?"
	}
	return nil, fmt.Errorf("TLS handshake: %s%s", err.Error(), hint) // as text, lest EOF pass for a missing CONNACK
}
