// Package client is the logic of rota pub and rota sub, built on the Paho clients.
package client

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rotamq/rota/internal/textfile"
)

// Streams are a command's standard files.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	Terminal bool // Out is a terminal
}

// ConnectOptions are the flags that pub and sub share.
type ConnectOptions struct {
	Host          string     `short:"h" default:"localhost" help:"Broker's host."`
	Port          *int       `short:"p" placeholder:"PORT" help:"Broker's port (default: 1883, or 8883 with TLS)."`
	URL           string     `short:"L" name:"url" placeholder:"URL" help:"Broker and topic, as mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]/TOPIC; or a WebSocket, as ws[s]://HOST[:PORT]/PATH."`
	Username      string     `short:"u" aliases:"user" placeholder:"NAME" help:"User name."`
	Password      string     `short:"P" name:"pw" aliases:"password" xor:"password" placeholder:"PASSWORD" help:"Password or token."`
	PasswordFile  string     `name:"pw-file" xor:"password" placeholder:"FILE" help:"Read the password from this file's first line, which keeps it out of the process list."`
	Version       string     `short:"V" name:"protocol-version" default:"5" help:"MQTT version: 5, 311 or 31, with or without mqttv in front."`
	ID            string     `short:"i" name:"id" xor:"id" placeholder:"ID" help:"Client ID (default: a random one)."`
	IDPrefix      string     `short:"I" name:"id-prefix" xor:"id" placeholder:"PREFIX" help:"Make the client ID from this and the process ID."`
	KeepSession   bool       `short:"c" name:"disable-clean-session" help:"Resume the client ID's session, and keep it afterwards."`
	SessionExpiry string     `short:"x" name:"session-expiry-interval" placeholder:"SECONDS" help:"How long the session is kept; -1 is for ever (default: -1 with -c, else 0)."`
	KeepAlive     int        `short:"k" name:"keepalive" default:"60" help:"Keep-alive in seconds; 0 turns it off."`
	QoS           int        `short:"q" name:"qos" default:"0" help:"Quality of service: 0, 1 or 2."`
	WillTopic     string     `placeholder:"TOPIC" help:"Topic of the will."`
	WillPayload   string     `placeholder:"TEXT" help:"Payload of the will."`
	WillQoS       int        `name:"will-qos" default:"0" help:"Quality of service of the will."`
	WillRetain    bool       `help:"Retain the will."`
	Properties    Properties `short:"D" name:"property" placeholder:"PACKET NAME VALUE" help:"Set an MQTT 5 property, as in -D publish user-property KEY VALUE. Repeatable."`
	Debug         bool       `short:"d" help:"Trace packets on standard error."`
	Quiet         bool       `help:"Print no error message; the exit status still tells."`

	TLSOptions `group:"TLS"`
}

// The protocol levels of CONNECT.
const (
	mqtt31  = 3
	mqtt311 = 4
	mqtt5   = 5
)

const maxStringLength = math.MaxUint16

// A target is ConnectOptions once they are checked and the defaults are filled in.
type target struct {
	ConnectOptions
	endpoint
	level      uint
	urlTopic   string
	properties propertySet
}

// resolve checks the options. packets names those that the command sends
// beside CONNECT and DISCONNECT.
func (o ConnectOptions) resolve(command string, packets ...string) (*target, error) {
	t := &target{ConnectOptions: o}
	var err error
	if t.level, err = parseVersion(o.Version); err != nil {
		return nil, err
	}
	if o.URL != "" {
		if err := t.applyURL(); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(t.resolveEndpoint(), t.readPassword(), t.check()); err != nil {
		return nil, err
	}
	if t.properties, err = o.Properties.build(append([]string{"connect", "will", "disconnect"}, packets...)); err != nil {
		return nil, err
	}
	if err := t.applySessionExpiry(); err != nil {
		return nil, err
	}
	if t.IDPrefix != "" {
		t.ID = t.IDPrefix + strconv.Itoa(os.Getpid())
	}
	// Short enough for MQTT 3.1, which allows 23 bytes.
	t.ID = cmp.Or(t.ID, "rota-"+command+"-"+strings.ToLower(rand.Text()[:12]))
	return t, nil
}

func (t *target) check() error {
	hasWillProperty := false
	for _, p := range t.Properties {
		hasWillProperty = hasWillProperty || p.Packet == "will"
	}
	switch {
	case t.QoS < 0 || t.QoS > 2:
		return fmt.Errorf("-q: want 0, 1 or 2, not %d", t.QoS)
	case t.WillQoS < 0 || t.WillQoS > 2:
		return fmt.Errorf("--will-qos: want 0, 1 or 2, not %d", t.WillQoS)
	case t.KeepAlive < 0 || t.KeepAlive > math.MaxUint16:
		return fmt.Errorf("-k: want 0 to 65535 seconds, not %d", t.KeepAlive)
	case t.KeepSession && t.ID == "":
		return errors.New("-c needs -i, since a session is found again by its client ID")
	case t.level != mqtt5 && len(t.Properties) > 0:
		return errors.New("-D needs MQTT 5")
	case t.level != mqtt5 && t.SessionExpiry != "":
		return errors.New("-x needs MQTT 5")
	case t.level != mqtt5 && t.Password != "" && t.Username == "":
		return errors.New("-P needs -u before MQTT 5")
	case len(t.Password) > maxStringLength || len(t.WillPayload) > maxStringLength:
		return errors.New("-P and --will-payload take at most 65535 bytes")
	case t.WillTopic == "" && (t.WillPayload != "" || t.WillQoS != 0 || t.WillRetain || hasWillProperty):
		return errors.New("a will needs --will-topic")
	}
	err := cmp.Or(checkString("-i", t.ID), checkString("-I", t.IDPrefix), checkString("-u", t.Username))
	if err == nil && t.WillTopic != "" {
		err = checkTopic("--will-topic", t.WillTopic)
	}
	return err
}

func parseVersion(text string) (uint, error) {
	switch strings.TrimPrefix(strings.ToLower(text), "mqttv") {
	case "5", "5.0":
		return mqtt5, nil
	case "311", "3.1.1":
		return mqtt311, nil
	case "31", "3.1":
		return mqtt31, nil
	}
	return 0, fmt.Errorf("-V: want 5, 311 or 31, not %q", text)
}

func (t *target) readPassword() error {
	if t.PasswordFile == "" {
		return nil
	}
	text, err := textfile.Read(t.PasswordFile)
	if err != nil {
		return fmt.Errorf("--pw-file: %w", err)
	}
	if t.Password, _, _ = strings.Cut(text, "\n"); t.Password == "" {
		return fmt.Errorf("--pw-file: the first line of %s is empty", t.PasswordFile)
	}
	return nil
}

func (t *target) applySessionExpiry() error {
	expiry := &t.properties["connect"].SessionExpiryInterval
	switch {
	case t.SessionExpiry == "-1", t.SessionExpiry == "∞", t.SessionExpiry == "" && t.KeepSession && *expiry == nil:
		*expiry = new(uint32(math.MaxUint32))
	case t.SessionExpiry != "":
		if err := setNumber(expiry, t.SessionExpiry, 0, math.MaxUint32); err != nil {
			return fmt.Errorf("-x: %w", err)
		}
	}
	return nil
}

// checkString holds text to MQTT's rules for strings.
func checkString(flag, text string) error {
	if len(text) > maxStringLength || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s: want UTF-8 text of at most 65535 bytes", flag)
	}
	return nil
}
