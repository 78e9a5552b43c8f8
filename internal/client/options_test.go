package client

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

func defaults() ConnectOptions {
	return ConnectOptions{Host: "127.0.0.1", Version: "5", KeepAlive: 60}
}

func TestBadConnectOptions(t *testing.T) {
	with := func(packet, name, value string) func(*ConnectOptions) {
		return func(o *ConnectOptions) { o.Properties = Properties{{Packet: packet, Name: name, Value: value}} }
	}
	for want, change := range map[string]func(*ConnectOptions){
		"-V: want":            func(o *ConnectOptions) { o.Version = "4" },
		"-q: want":            func(o *ConnectOptions) { o.QoS = 3 },
		"-p: want":            func(o *ConnectOptions) { o.Port = new(65536) },
		"-x: want":            func(o *ConnectOptions) { o.SessionExpiry = "4294967296" },
		"-x needs MQTT 5":     func(o *ConnectOptions) { o.SessionExpiry, o.Version = "1", "mqttv311" },
		"-c needs -i":         func(o *ConnectOptions) { o.KeepSession = true },
		"-i: want UTF-8":      func(o *ConnectOptions) { o.ID = "\xff" },
		"needs --will-topic":  func(o *ConnectOptions) { o.WillPayload = "x" },
		"--will-topic: want":  func(o *ConnectOptions) { o.WillTopic = "a/#" },
		"or ws[s]://":         func(o *ConnectOptions) { o.URL = "http://u:secret@localhost/t" },
		"path is malformed":   func(o *ConnectOptions) { o.URL = "ws://localhost/secret/#" },
		"goes after -L":       func(o *ConnectOptions) { o.Host = "wss://u:secret@localhost" },
		"--pw-file: open":     func(o *ConnectOptions) { o.PasswordFile = "absent" },
		"-L: want mqtt[s]://": func(o *ConnectOptions) { o.URL = "mqtt://u:secret@localhost:port/t" },
		`not "subscribe"`:     with("subscribe", "subscription-identifier", "1"),
		`not "colour"`:        with("publish", "colour", "red"),
		"from 1 to 65535":     with("connect", "receive-maximum", "0"),
	} {
		o := defaults()
		change(&o)
		_, err := o.resolve("pub", "publish")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestURLAndSession(t *testing.T) {
	o := defaults()
	o.URL, o.KeepSession, o.ID = "mqtt://ann:p%40ss@[::1]:1884//a/+/#", true, "me"
	got, err := o.resolve("sub")
	if err != nil {
		t.Fatal(err)
	}
	p := connectPacket(got)
	if got.address != "[::1]:1884" || got.urlTopic != "/a/+/#" || p.Username != "ann" || string(p.Password) != "p@ss" {
		t.Errorf("got %+v", got)
	}
	if p.CleanStart || *p.Properties.SessionExpiryInterval != math.MaxUint32 {
		t.Error("-c does not keep the session for ever")
	}
	if !p.Properties.RequestProblemInfo {
		t.Error("reason strings are turned off")
	}
}

func TestEveryListedPropertySetsItsOwnField(t *testing.T) {
	one8, one16, one32 := new(byte(1)), new(uint16(1)), new(uint32(1))
	want := map[string]packets.Properties{
		"content-type":                 {ContentType: "1"},
		"correlation-data":             {CorrelationData: []byte("1")},
		"maximum-packet-size":          {MaximumPacketSize: one32},
		"message-expiry-interval":      {MessageExpiry: one32},
		"payload-format-indicator":     {PayloadFormat: one8},
		"receive-maximum":              {ReceiveMaximum: one16},
		"request-problem-information":  {RequestProblemInfo: one8},
		"request-response-information": {RequestResponseInfo: one8},
		"response-topic":               {ResponseTopic: "1"},
		"session-expiry-interval":      {SessionExpiryInterval: one32},
		"subscription-identifier":      {SubscriptionIdentifier: new(1)},
		"topic-alias":                  {TopicAlias: one16},
		"topic-alias-maximum":          {TopicAliasMaximum: one16},
		"user-property":                {User: []packets.User{{Value: "1"}}},
		"will-delay-interval":          {WillDelayInterval: one32},
	}
	for packet, names := range propertyNames {
		for _, name := range names {
			set, err := Properties{{Packet: packet, Name: name, Value: "1"}}.build([]string{packet})
			if err != nil || !reflect.DeepEqual(*set[packet], want[name]) {
				t.Errorf("%s %s: got %v, %v", packet, name, set, err)
			}
		}
	}
}

func TestFilters(t *testing.T) {
	for _, filter := range []string{"", "a+", "#/a", "a/b#", "$glob/", "$durable/d/$glob/[a"} {
		err := checkFilters("-t", []string{"$share/g/+/#", "$share/g/$glob/a+", filter})
		if err == nil || strings.Contains(err.Error(), "$share") {
			t.Errorf("%q: got %v", filter, err)
		}
	}
}

func TestLines(t *testing.T) {
	long := strings.Repeat("x", 1<<17)
	var got []string
	for line, err := range lines(strings.NewReader("\uFEFFa\r\n\n b \n" + long)) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, string(line))
	}
	if !slices.Equal(got, []string{"a", "", " b ", long}) {
		t.Errorf("got %.20q", got)
	}
}

func TestFrameScannerAtAnySplit(t *testing.T) {
	stream := slices.Concat([]byte{0xC0, 0, 0x32, 0x81, 1}, make([]byte, 129), []byte{0xD0, 0})
	for size := 1; size <= len(stream); size++ {
		var got []int
		s := frameScanner{found: func(first byte, length int) { got = append(got, int(first), length) }}
		for chunk := range slices.Chunk(stream, size) {
			s.scan(chunk)
		}
		if !slices.Equal(got, []int{0xC0, 0, 0x32, 129, 0xD0, 0}) {
			t.Fatalf("chunks of %d: got %v", size, got)
		}
	}
}
