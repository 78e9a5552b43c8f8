package access

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/config"
)

// A world is a gate and the folder of its files.
type world struct {
	testing.TB
	*Gate
	dir string
}

func newWorld(tb testing.TB) *world { return &world{tb, NewGate(), tb.TempDir()} }

func (w *world) write(name, text string) {
	w.Helper()
	if err := os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600); err != nil {
		w.Fatal(err)
	}
}

func (w *world) tryLoad(toml string) error {
	w.write("rota.toml", toml)
	settings, err := config.Load(config.Sources{File: filepath.Join(w.dir, "rota.toml"), Getenv: func(string) string { return "" }})
	if err != nil {
		return err
	}
	logins, err := LoadLogins(settings)
	if err == nil {
		w.Update(logins, settings.Objects)
	}
	return err
}

func (w *world) load(toml ...string) *world {
	w.Helper()
	if err := w.tryLoad(strings.Join(toml, "\n")); err != nil {
		w.Fatal(err)
	}
	return w
}

func (w *world) login(user, password string) (Identity, error) {
	return w.Login(time.Now().Add(time.Minute), Credentials{Protocol: config.MQTT, User: user, Password: []byte(password)})
}

// A who is a client that needs no login.
type who struct {
	id, user, commonName, address string
	amqp                          bool
}

func (w *world) rights(c who) *Rights {
	id := Identity{gate: w.Gate, amqp: c.amqp}
	if c.address != "" {
		id.address = ipOf(net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(c.address), 1)))
	}
	if c.user != "" {
		id.login = &login{User: c.user, CommonName: c.commonName}
	}
	return id.Rights(c.id)
}

const everyone = `ClientID = "*"`

func topicPolicy(name, topic, actions string, more ...string) string {
	return fmt.Sprintf("[[TopicPolicy]]\nName = %q\nTopic = %q\nActionList = %q\n%s\n", name, topic, actions, strings.Join(more, "\n"))
}

func subscriptionPolicy(name, subscription, actions string, more ...string) string {
	return fmt.Sprintf("[[SubscriptionPolicy]]\nName = %q\nSubscription = %q\nActionList = %q\n%s\n", name, subscription, actions, strings.Join(more, "\n"))
}

func mayPublish(r *Rights, topic string) bool {
	_, ok := r.Publish([]byte(topic))
	return ok
}

// reading is "yes", "no" or "guarded".
func reading(r *Rights, filter string) string {
	guarded, err := r.Subscribe(&engine.Spec{Key: engine.Key{Owner: "client", Name: filter}, Filter: filter})
	switch {
	case err != nil:
		return "no"
	case guarded:
		return "guarded"
	}
	return "yes"
}
