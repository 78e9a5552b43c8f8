package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// otherName is a host name that the browser takes to be loopback.
const otherName = "other.test"

// site serves an empty page at an origin of its own.
func site(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><title>A site</title>")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// fetchStatus gives 0 if the browser withholds the answer from the page.
const fetchStatus = `(url, options) => fetch(url, options).then(response => response.status, () => 0)`

func TestOnlyAllowedPagesUseTheAdminPort(t *testing.T) {
	allowed, foreign := site(t), site(t)
	config := fmt.Sprintf("admin_origins = [%q]\n", allowed)
	b := start(t, config)
	leaveDurable(b, "client", "topic")
	admin := "http://" + b.Admin
	target := admin + "/api/v1/subscriptions/" + listed(b)[0].ID
	// A reload, which needs no preflight, would show by adding a subscription.
	rig.WriteFile(t, b.Config, config+"[[AdminSubscription]]\nName = \"/added/topic\"\n")

	p := openTab(t, foreign)
	for _, method := range []string{http.MethodGet, http.MethodDelete} {
		if status := eval[int](p, fetchStatus, target, object{"method": method}); status != 0 {
			t.Errorf("a foreign page's %s got %d", method, status)
		}
	}
	eval[int](p, fetchStatus, admin+"/api/v1/reload", object{"method": http.MethodPost, "mode": "no-cors"})

	// Under another name the port is the page's own origin, and only the broker can refuse.
	p.visit(strings.Replace(admin, "127.0.0.1", otherName, 1) + "/")
	p.see("body", "Host header")
	if left := listed(b); len(left) != 1 || left[0].Name != "topic" {
		t.Fatalf("a foreign page changed the subscriptions to %+v", left)
	}

	p.visit(allowed)
	eval[int](p, fetchStatus, admin+"/api/v1/reload", object{"method": http.MethodPost, "mode": "no-cors"})
	if status := eval[int](p, fetchStatus, target, object{"method": http.MethodDelete}); status != http.StatusOK {
		t.Errorf("the allowed page's DELETE got %d", status)
	}
	if left := listed(b); len(left) != 1 || left[0].Name != "/added/topic" {
		t.Fatalf("the allowed page left %+v", left)
	}
}

// openSocket sends bytes over a WebSocket, and reports whether that opened. What comes back gathers in `received`.
const openSocket = `(url, base64) => new Promise(resolve => {
	const socket = Object.assign(new WebSocket(url, 'mqtt'), {binaryType: 'arraybuffer'});
	Object.assign(window, {socket, received: ''});
	socket.onmessage = event => { received += String.fromCharCode(...new Uint8Array(event.data)) };
	socket.onerror = () => resolve(false);
	socket.onopen = () => {
		socket.send(Uint8Array.from(atob(base64), c => c.charCodeAt(0)));
		resolve(true);
	};
})`

func TestOnlyAllowedPagesUseTheWebSocketListener(t *testing.T) {
	allowed, foreign := site(t), site(t)
	b := start(t, fmt.Sprintf("[[listener]]\nprotocol = \"mqtt\"\naddress = \"127.0.0.1:0\"\nwebsocket = true\norigins = [%q]\n", allowed))
	url := regexp.MustCompile(`ws://[\d.:]+`).FindString(b.WaitLog("ready")) + "/mqtt"
	other := b.Paho5("other")
	other.Sub("from/page", 0)
	script := func(payload string) []byte {
		subscribe := rig.Frame(packets.SUBSCRIBE<<4|2, rig.Uint16(1), rig.Text("to/page"), []byte{0})
		return slices.Concat(rig.Connect{Version: rig.V311, ID: "page"}.Encode(), subscribe, rig.Message("from/page", 0, payload).Encode(rig.V311))
	}

	p := openTab(t, foreign)
	if eval[bool](p, openSocket, url, script("foreign")) {
		t.Error("a foreign page opened the socket")
	}
	p.visit(strings.Replace(foreign, "127.0.0.1", otherName, 1))
	if eval[bool](p, openSocket, strings.Replace(url, "127.0.0.1", otherName, 1), script("renamed")) {
		t.Error("a page of another host name opened the socket")
	}

	p.visit(allowed)
	if !eval[bool](p, openSocket, url, script("allowed")) {
		t.Fatal("the allowed page could not open the socket")
	}
	other.ExpectMessage("allowed")
	other.Pub("to/page", 0, "hello, page")
	p.await("the message to reach the page", `() => received.endsWith('to/pagehello, page')`)
}

func TestConsoleWorksBehindALogin(t *testing.T) {
	needChromium(t)
	admins := filepath.Join(t.TempDir(), "admins")
	passwd := rig.Command(t, rig.Binary(t), "passwd", "add", admins, "root")
	passwd.Stdin = strings.NewReader("secret\n")
	if result := rig.Run(t, passwd); result.Status != 0 {
		t.Fatal(result.Stderr)
	}
	b := start(t, fmt.Sprintf("admin_password_file = %q\n", admins))
	leaveDurable(b, "client", "topic")
	p := openTab(t, "http://root:secret@"+b.Admin+"/#/subscriptions")
	p.click("tr", "topic", "Delete")
	p.confirm("Delete")
	p.see("main", "There are no subscriptions yet.")
}
