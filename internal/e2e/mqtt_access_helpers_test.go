package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/crypto/bcrypt"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	mqttBadLogin      = 0x86
	mqttNotAuthorized = 0x87
	mqttTokenSecret   = "a-test-secret-that-is-over-32-bytes"
)

var mqttVersions = []rig.Version{rig.V311, rig.V5}

// A gated broker has the users root, ann and bob, and takes tokens. Root may do
// anything, and the others what the test's policies grant.
type gated struct {
	*rig.Broker
	t   *testing.T
	dir string
}

func startGated(t *testing.T, policies string, flags ...string) gated {
	t.Helper()
	t.Parallel()
	g := gated{t: t, dir: t.TempDir()}
	g.setUsers("root", "ann", "bob")
	rig.WriteFile(t, filepath.Join(g.dir, "secret"), mqttTokenSecret)
	g.Broker = rig.StartConfig(t, g.config(policies), append([]string{"--shutdown-timeout", "200ms"}, flags...)...)
	return g
}

func (g gated) config(policies string) string {
	return fmt.Sprintf("password_file = '%s/users'\njwt_secret_file = '%[1]s/secret'\n", g.dir) + policies +
		grantTopic("root", "*", "Publish,Subscribe") + grantName("root", "*", "Control,Receive")
}

func (g gated) setPolicies(policies string) { g.Reload(g.config(policies)) }

// within returns g with helpers that fail a subtest.
func (g gated) within(t *testing.T) gated { return gated{g.For(t), t, g.dir} }

// gatedHashes never change, as a new hash would end its user's connections.
var gatedHashes = func() map[string][]byte {
	hashes := map[string][]byte{}
	for _, user := range []string{"root", "ann", "bob"} {
		hashes[user], _ = bcrypt.GenerateFromPassword([]byte(passwordOf(user)), bcrypt.MinCost) // they are short enough
	}
	return hashes
}()

func passwordOf(user string) string { return "sesame-of-" + user }

// setUsers takes effect with the next reload or start.
func (g gated) setUsers(users ...string) {
	var text strings.Builder
	for _, user := range users {
		fmt.Fprintf(&text, "%s:%s\n", user, gatedHashes[user])
	}
	rig.WriteFile(g.t, filepath.Join(g.dir, "users"), text.String())
}

func asUser(user string, connect rig.Connect) rig.Connect {
	connect.User, connect.Password = user, passwordOf(user)
	return connect
}

// withToken logs in as any user at all.
func (g gated) withToken(user string, life time.Duration, connect rig.Connect, groups ...string) rig.Connect {
	claims := jwt.MapClaims{"sub": user, "exp": time.Now().Add(life).Unix(), "groups": groups}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(mqttTokenSecret))
	if err != nil {
		g.t.Fatal(err)
	}
	connect.User, connect.Password = "token", token
	return connect
}

// login connects a clean MQTT 5 session, whose ID the broker assigns.
func (g gated) login(user string) *rig.Raw { return g.Connect(asUser(user, rig.Connect{})) }

func (g gated) expectRefusal(connect rig.Connect, reason byte, cause string) {
	g.t.Helper()
	c := g.Try(connect)
	if c.Version != rig.V5 {
		reason = map[byte]byte{mqttBadLogin: 4, mqttNotAuthorized: 5}[reason]
	} else if !strings.Contains(c.Connack.Props.ReasonString, cause) {
		g.t.Fatalf("want %q in the reason string of %v", cause, c.Connack)
	}
	if c.Connack.Reason != reason {
		g.t.Fatalf("want CONNACK %#x, got %v", reason, c.Connack)
	}
	c.ExpectClose()
}

// expectDenied wants a SUBSCRIBE refused, and in MQTT 5 for that cause.
func (g gated) expectDenied(c *rig.Raw, filter, cause string) {
	g.t.Helper()
	ack, want := askFor(c, packets.SUBSCRIBE, rig.Text(filter), []byte{1}), byte(0x80)
	if c.Version == rig.V5 {
		if want = mqttNotAuthorized; !strings.Contains(ack.Props.ReasonString, cause) {
			g.t.Fatalf("%s: want %q in the reason string %q", filter, cause, ack.Props.ReasonString)
		}
	}
	if ack.Reasons[0] != want {
		g.t.Fatalf("%s: want SUBACK %#x, got %#x", filter, want, ack.Reasons[0])
	}
}

// askFor sends a SUBSCRIBE or an UNSUBSCRIBE, and returns the whole answer.
func askFor(c *rig.Raw, kind byte, items ...[]byte) rig.Packet {
	parts := [][]byte{rig.Uint16(c.NextID())}
	if c.Version == rig.V5 {
		parts = append(parts, []byte{0})
	}
	c.SendBytes(rig.Frame(kind<<4|2, append(parts, items...)...))
	return c.Await(kind + 1)
}

func grantTopic(user, topic, actions string, more ...string) string {
	return gatedPolicy("Topic", user, topic, actions, more)
}

func grantName(user, name, actions string, more ...string) string {
	return gatedPolicy("Subscription", user, name, actions, more)
}

func gatedPolicy(kind, user, subject, actions string, more []string) string {
	return fmt.Sprintf("[[%sPolicy]]\nName = '%[1]s %s %s %s'\nUserID = '%[2]s'\n%[1]s = '%[3]s'\nActionList = '%[4]s'\n%[5]s\n",
		kind, user, subject, actions, strings.Join(more, "\n"))
}

// notifying makes a message that asks for a failure notice.
func notifying(topic string, qos byte, payload string) rig.Packet {
	p := rig.Message(topic, qos, payload)
	p.Props.User = []packets.User{{Key: "rota_notify", Value: "true"}}
	return p
}
