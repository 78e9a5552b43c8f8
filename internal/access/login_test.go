package access

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access/passwd"
	"github.com/rotamq/rota/internal/config"
)

func userLine(tb testing.TB, user, password string) string {
	tb.Helper()
	hash, err := passwd.NewHash([]byte(password))
	if err != nil {
		tb.Fatal(err)
	}
	return user + ":" + hash.String() + "\n"
}

func TestWhoIsLetIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("users", userLine(t, "ann", "secret"))
	w.write("empty", "")
	const open, closed, mixed = "", "password_file = 'users'", "password_file = 'users'\nallow_anonymous = true"
	for _, c := range []struct {
		file, user, password, commonName, want string
		err                                    error
	}{
		{file: open},
		{file: open, user: "ann", password: "anything"},
		{file: open, user: "ann", password: "anything", commonName: "cn", want: "cn"},
		{file: closed, err: ErrLoginRequired},
		{file: closed, user: "ann", password: "secret", want: "ann"},
		{file: closed, user: "ann", password: "secret", commonName: "cn", want: "ann"},
		{file: closed, user: "ann", password: "wrong", commonName: "cn", err: ErrBadLogin},
		{file: closed, user: "ann", commonName: "cn", want: "cn"},
		{file: closed, user: "ann", err: ErrBadLogin},
		{file: closed, user: "bob", password: "secret", err: ErrBadLogin}, // ann's hash is its decoy
		{file: closed, password: "secret", err: ErrBadLogin},
		{file: mixed},
		{file: mixed, user: "ann", password: "secret ", err: ErrBadLogin},
		{file: "password_file = 'empty'", user: "ann", password: "secret", err: ErrBadLogin},
		{file: "password_file = 'empty'", err: ErrLoginRequired},
	} {
		credentials := Credentials{User: c.user, Password: []byte(c.password)}
		if c.commonName != "" {
			credentials.Certificate = &x509.Certificate{Subject: pkix.Name{CommonName: c.commonName}}
		}
		id, err := w.load(c.file).Login(time.Now().Add(time.Minute), credentials)
		if !errors.Is(err, c.err) || id.User() != c.want {
			t.Errorf("%+v: got %q, %v", c, id.User(), err)
		}
	}
}

func TestAdministratorsAreApart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("users", userLine(t, "ann", "client"))
	w.write("admins", userLine(t, "ann", "admin"))
	asAdmin := func(password string) error {
		return w.LoginAdmin(time.Now().Add(time.Minute), netip.Addr{}, "ann", password)
	}
	if w.load("password_file = 'users'"); asAdmin("client") == nil {
		t.Error("a client is an administrator")
	}
	w.load("password_file = 'users'\nadmin_password_file = 'admins'")
	if _, err := w.login("ann", "admin"); err == nil || asAdmin("client") == nil {
		t.Error("the files mix")
	}
	occupy(w.clientHashing)
	if err := asAdmin("admin"); err != nil {
		t.Errorf("with clients' hashing busy: %v", err)
	}
}

func occupy(q *hashQueue) {
	for range cap(q.all.places) {
		q.all.places <- struct{}{}
	}
}

func TestKnownPasswordsPassABusyQueue(t *testing.T) {
	t.Parallel()
	w, users := newWorld(t), userLine(t, "ann", "secret")
	w.write("users", users)
	if _, err := w.load("password_file = 'users'").login("ann", "secret"); err != nil {
		t.Fatal(err)
	}
	w.write("users", users+userLine(t, "bob", "secret"))
	occupy(w.load("password_file = 'users'").clientHashing)
	// Unknown users queue like the others, so the time taken tells no names.
	for c, want := range map[[2]string]error{{"ann", "secret"}: nil, {"ann", "wrong"}: ErrBusy, {"bob", "secret"}: ErrBusy, {"eve", "secret"}: ErrBusy} {
		if _, err := w.Login(time.Now(), Credentials{User: c[0], Password: []byte(c[1])}); !errors.Is(err, want) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestAFloodFromOneAddressLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		q, deadline := newHashQueue(1), time.Now().Add(time.Minute)
		flood := netip.MustParseAddr("192.0.2.1")
		other := flood
		for q.laneOf(other) == q.laneOf(flood) {
			other = other.Next()
		}
		var order []netip.Addr // guarded by the queue, as the race detector checks
		var logins sync.WaitGroup
		start := func(from netip.Addr, count int) {
			for range count {
				logins.Go(func() { q.run(deadline, from, func() { order = append(order, from) }) })
			}
			synctest.Wait()
		}
		occupy(q)
		start(flood, maxWaitingInLane)
		if q.run(deadline, flood, func() {}) || !time.Now().Before(deadline) {
			t.Error("a full lane does not refuse at once")
		}
		start(other, 1)
		<-q.all.places
		logins.Wait()
		if place := slices.Index(order, other); place != 1 || len(order) != maxWaitingInLane+1 {
			t.Errorf("the other address came at place %d of %d", place, len(order))
		}
	})
}

func TestAReloadRevokesLogins(t *testing.T) {
	t.Parallel()
	w, kept := newWorld(t), userLine(t, "kept", "secret")
	anonymous := w.rights(who{})
	w.write("users", kept+userLine(t, "changed", "secret")+userLine(t, "removed", "secret"))
	file := "password_file = 'users'\n" + topicPolicy("p", "a", "Publish,Subscribe", everyone) + topicPolicy("g", "g", "Publish", `GroupID = "g"`)
	w.load(file, "[groups]\ng = ['kept']")
	rights := map[string]*Rights{"": anonymous}
	for _, user := range []string{"kept", "changed", "removed"} {
		id, err := w.login(user, "secret")
		if err != nil {
			t.Fatal(err)
		}
		rights[user] = id.Rights("c")
	}
	if !mayPublish(rights["kept"], "g") {
		t.Error("the group grants nothing")
	}
	w.write("users", kept+userLine(t, "changed", "new"))
	w.load(file)
	for user, r := range rights {
		if stays := user == "kept"; mayPublish(r, "a") != stays || (r.Revoked() == nil) != stays || (reading(r, "a") == "yes") != stays || mayPublish(r, "g") {
			t.Errorf("%q: revoked: %v", user, r.Revoked())
		}
		if _, err := r.Keep(engine.Spec{Filter: "a"}); err != nil {
			t.Errorf("%q loses a subscription with the login: %v", user, err)
		}
	}
	if _, err := w.login("changed", "secret"); !errors.Is(err, ErrBadLogin) {
		t.Errorf("the old password: got %v", err)
	}
}

func TestSessionsBelongToTheirUser(t *testing.T) {
	w := newWorld(t)
	ann, anonymous := w.rights(who{user: "ann"}), w.rights(who{})
	got := []bool{ann.MayTakeOver("ann"), ann.MayTakeOver(""), anonymous.MayTakeOver(""), ann.MayTakeOver("bob"), anonymous.MayTakeOver("ann")}
	if !slices.Equal(got, []bool{true, true, true, false, false}) {
		t.Errorf("got %v", got)
	}
}

func TestAnIdentitySurvivesARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	file := "password_file = 'users'\njwt_secret_file = 'secret'\n" + topicPolicy("p", "${UserID}", "Publish", "ClientAddress = '192.0.2.1'", "Protocol = 'JMS'") +
		topicPolicy("g", "g", "Publish", "GroupID = 'g'", "CommonNames = 'cn'")
	token := sign(jwt.SigningMethodHS256, []byte(testSecret), jwt.MapClaims{"groups": "g"})
	for _, password := range []string{"hunter2", token} {
		w.write("users", userLine(t, "ann", "hunter2"))
		w.write("secret", testSecret)
		id, err := w.load(file).Login(time.Now().Add(time.Minute), Credentials{
			Protocol: config.AMQP, Address: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}, User: "ann", Password: []byte(password),
			Certificate: &x509.Certificate{Subject: pkix.Name{CommonName: "cn"}},
		})
		stored := id.Append(nil)
		if err != nil || !w.HasLogins() || strings.Contains(string(stored), password) || strings.Contains(string(stored), "argon") {
			t.Fatalf("got %s, %v", stored, err)
		}
		w.Gate = NewGate()
		if id, err = w.load(file).RestoreIdentity(stored); err != nil {
			t.Fatal(err)
		}
		r := id.Rights("c")
		if !mayPublish(r, "ann") || mayPublish(r, "g") != (password == token) {
			t.Errorf("%s has other rights than before", stored)
		}
		w.write("users", "")
		w.write("secret", testSecret+"new")
		if w.load(file); mayPublish(r, "ann") {
			t.Errorf("%s outlives its login", stored)
		}
	}
}
