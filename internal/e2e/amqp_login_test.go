package e2e

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/crypto/bcrypt"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// amqpUsers returns the setting for a password file, in which each user's password is secret-USER.
func amqpUsers(t *testing.T, users ...string) string {
	t.Helper()
	var text strings.Builder
	for _, user := range users {
		hash, err := bcrypt.GenerateFromPassword([]byte("secret-"+user), bcrypt.MinCost)
		amqpMust(t, err)
		fmt.Fprintf(&text, "%s:%s\n", user, hash)
	}
	path := rig.WriteFile(t, filepath.Join(t.TempDir(), "passwords"), text.String())
	return fmt.Sprintf("password_file = %q\n", path)
}

func amqpLogin(user, id string) *amqp.ConnOptions {
	return &amqp.ConnOptions{ContainerID: id, SASLType: amqp.SASLTypePlain(user, "secret-"+user)}
}

// amqpConnect returns why a connection cannot be used, or nil.
func amqpConnect(t *testing.T, url string, options *amqp.ConnOptions) error {
	conn, err := amqp.Dial(t.Context(), url, options)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.NewSession(t.Context(), nil); err != nil {
		rig.Receive(t, "the connection's end", conn.Done())
		return conn.Err()
	}
	return nil
}

func amqpFails(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error about %q", err, cause)
	}
}

func (c *amqpClient) expectEnd(condition amqp.ErrCond, cause string) {
	c.t.Helper()
	rig.Receive(c.t, "the connection's end", c.conn.Done())
	amqpRefused(c.t, c.conn.Err(), condition, cause)
}

func TestAMQPPasswords(t *testing.T) {
	t.Parallel()
	users := amqpUsers(t, "ann", "bob")
	b := rig.StartConfig(t, users)
	try := func(sasl amqp.SASLType) error {
		return amqpConnect(t, "amqp://"+b.AMQP, &amqp.ConnOptions{SASLType: sasl})
	}
	amqpMust(t, try(amqp.SASLTypePlain("ann", "secret-ann")))
	amqpFails(t, try(amqp.SASLTypePlain("ann", "secret-bob")), "code 0x1")
	amqpFails(t, try(amqp.SASLTypePlain("eve", "secret-ann")), "code 0x1")
	amqpFails(t, try(amqp.SASLTypeAnonymous()), "no supported auth mechanism")
	amqpFails(t, try(amqp.SASLTypeExternal("")), "no supported auth mechanism")
	amqpRefused(t, try(nil), amqp.ErrCondUnauthorizedAccess, "a login is required")
	for _, choice := range [][2]string{{"ANONYMOUS", ""}, {"EXTERNAL", "ann"}, {"PLAIN", "bob\x00ann\x00secret-ann"}, {"PLAIN", "ann secret-ann"}} {
		c := rawamqp.Dial(t, b)
		c.Write((&codec.SASLInit{Mechanism: []byte(choice[0]), InitialResponse: []byte(choice[1])}).Append([]byte(codec.HeaderSASL)))
		c.ExpectHeader(codec.HeaderSASL)
		var outcome codec.SASLOutcome
		if c.Must(outcome.Decode(c.Await(codec.KindSASLOutcome))); outcome.Code != codec.SASLBadCredentials {
			t.Errorf("%q got code %d", choice, outcome.Code)
		}
	}
	if b.WaitLog("bad user name or password"); strings.Contains(b.Log(), "secret-") {
		t.Errorf("the log has a password:\n%s", b.Log())
	}

	b.Reload("allow_anonymous = true\n" + users)
	amqpMust(t, try(amqp.SASLTypeAnonymous()))
	amqpMust(t, try(nil))
	amqpFails(t, try(amqp.SASLTypePlain("ann", "wrong")), "code 0x1")
}

func TestAMQPCertificateLogin(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenAMQP + listenClientCA + "client_cert_optional = true\n"})
	try := func(config *tls.Config, sasl amqp.SASLType) error {
		return amqpConnect(t, r.urls[0].String(), &amqp.ConnOptions{TLSConfig: config, SASLType: sasl})
	}
	ann := r.authority.Client(r.authority.Issue("ann"))
	amqpMust(t, try(ann, amqp.SASLTypeExternal("")))
	amqpMust(t, try(ann, amqp.SASLTypeExternal("ann")))
	amqpMust(t, try(ann, nil))
	amqpFails(t, try(ann, amqp.SASLTypeExternal("bob")), "code 0x1")
	amqpFails(t, try(r.authority.Client(nil), amqp.SASLTypeExternal("")), "no supported auth mechanism")

	// With no passwords to check, a name proves nothing.
	claimed := amqpPersistent("m")
	claimed.Properties = &amqp.MessageProperties{UserID: []byte("ann")}
	err := dialAMQPWith(t, r.Broker, amqpLogin("ann", "")).trySend("t", claimed)
	amqpRefused(t, err, amqp.ErrCondUnauthorizedAccess, "is not its sender's")
}

func TestAMQPTokenExpiry(t *testing.T) {
	t.Parallel()
	secret := strings.Repeat("k", 32)
	b := rig.StartConfig(t, fmt.Sprintf("jwt_secret_file = %q\n", rig.WriteFile(t, filepath.Join(t.TempDir(), "secret"), secret)))
	token := func(expires time.Time) string {
		text, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "ann", "exp": expires.Unix()}).SignedString([]byte(secret))
		amqpMust(t, err)
		return text
	}
	lasting := dialAMQPWith(t, b, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("ann", token(time.Now().Add(time.Hour)))})
	expires := time.Now().Add(5 * time.Second).Truncate(time.Second)
	brief := dialAMQPWith(t, b, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("ann", token(expires))})
	// Like a JMS client that is not yet used, this one logs in and puts off its open.
	late := rawamqp.Dial(t, b)
	late.Write((&codec.SASLInit{Mechanism: []byte("PLAIN"), InitialResponse: []byte("\x00ann\x00" + token(expires))}).Append([]byte(codec.HeaderSASL)))
	late.ExpectHeader(codec.HeaderSASL)
	late.Await(codec.KindSASLOutcome)

	if brief.expectEnd(amqp.ErrCondUnauthorizedAccess, "token has expired"); time.Now().Before(expires) {
		t.Error("the connection ended early")
	}
	late.Write((&codec.Open{ContainerID: []byte("late")}).Append([]byte(codec.HeaderAMQP)))
	late.ExpectHeader(codec.HeaderAMQP)
	late.Refused(late.AwaitClose(), codec.UnauthorizedAccess, "token has expired")
	lasting.sendTo("t", amqpPersistent("still here"))
}

func TestAMQPRevokedLoginKeepsTheBacklog(t *testing.T) {
	t.Parallel()
	both := amqpUsers(t, "ann", "bob")
	b := rig.StartConfig(t, "allow_anonymous = true\n"+both)
	ann, nobody := dialAMQPWith(t, b, amqpLogin("ann", "a")), dialAMQP(t, b, "n")
	receiver := ann.receiver("t", amqpDurable("d"))
	nobody.sendTo("t", amqpPersistent("kept"))
	ann.expect(receiver, "kept", 0)

	b.Reload(both)
	nobody.expectEnd(amqp.ErrCondUnauthorizedAccess, "a login is required")
	ann.sendTo("elsewhere", amqpPersistent("still here"))
	onlyBob := amqpUsers(t, "bob")
	b.Reload(onlyBob)
	ann.expectEnd(amqp.ErrCondUnauthorizedAccess, "removed")

	b.Reload(both)
	ann = dialAMQPWith(t, b, amqpLogin("ann", "a"))
	ann.expect(ann.receiver("t", amqpDurable("d")), "kept", 1)
}

func TestAMQPSubscriptionsBelongToTheirUser(t *testing.T) {
	t.Parallel()
	users := amqpUsers(t, "ann", "bob")
	o := operator{rig.StartConfig(t, "allow_anonymous = true\n"+users), t}
	try := func(options *amqp.ConnOptions) error { return amqpConnect(t, "amqp://"+o.AMQP, options) }
	othersAreRefused := func() {
		t.Helper()
		amqpRefused(t, try(amqpLogin("bob", "app")), amqp.ErrCondUnauthorizedAccess, "belong to another user")
		amqpRefused(t, try(&amqp.ConnOptions{ContainerID: "app"}), amqp.ErrCondUnauthorizedAccess, "belong to another user")
	}
	ann := dialAMQPWith(t, o.Broker, amqpLogin("ann", "app"))
	amqpRefused(t, try(amqpLogin("bob", "app")), amqp.ErrCondInvalidField, "in use")
	ann.receiver("t", amqpDurable("unshared"))
	ann.receiver("t", amqpDurable("private", "shared"))
	ann.receiver("t", amqpDurable("global", "shared", "global"))
	amqpMust(t, ann.conn.Close())
	othersAreRefused()
	o.crash()
	othersAreRefused()

	// An MQTT session with that ID is another thing, even when it starts clean.
	overMQTT := o.Paho5("app", func(c *paho.Connect, _ *paho.ClientConfig) {
		c.UsernameFlag, c.Username, c.PasswordFlag, c.Password = true, "bob", true, []byte("secret-bob")
	})
	overMQTT.Pub("t", 1, "kept")
	ann = dialAMQPWith(t, o.Broker, amqpLogin("ann", "app"))
	receiver := ann.receiver("t", amqpDurable("unshared"))
	ann.take(receiver, "kept")
	amqpMust(t, receiver.Close(ann.ctx))
	amqpMust(t, ann.conn.Close())
	othersAreRefused()
	o.change("DELETE " + o.pathOf("private"))
	amqpMust(t, try(amqpLogin("bob", "app")))
}

func TestAMQPUserIDIsTheSenders(t *testing.T) {
	t.Parallel()
	users := amqpUsers(t, "ann")
	b := rig.StartConfig(t, "")
	from := func(user string) *amqp.Message {
		m := amqpPersistent(user)
		m.Properties = &amqp.MessageProperties{UserID: []byte(user)}
		return m
	}
	dialAMQP(t, b, "open").sendTo("t", from("anyone"))

	b.Reload("allow_anonymous = true\n" + users)
	ann, nobody := dialAMQPWith(t, b, amqpLogin("ann", "a")), dialAMQP(t, b, "n")
	receiver := ann.receiver("t", amqp.ReceiverOptions{})
	for _, err := range []error{ann.trySend("t", from("bob")), nobody.trySend("t", from("ann")), nobody.trySend("t", amqpWith("x", "JMSXUserID", "ann"))} {
		amqpRefused(t, err, amqp.ErrCondUnauthorizedAccess, "is not its sender's")
	}
	ann.sendTo("t", from("ann"))
	ann.take(receiver, "ann")
	b.Paho5("mqtt").PubWith(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte("x"), Properties: &paho.PublishProperties{
		User: paho.UserProperties{{Key: "JMSXUserID", Value: "ann"}},
	}})
	if m := ann.expect(receiver, "x", 0); len(m.ApplicationProperties) > 0 {
		t.Errorf("MQTT set %v", m.ApplicationProperties)
	}
}
