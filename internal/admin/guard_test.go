package admin

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/testcert"
)

// reloader counts the requests that got past the guard.
type reloader struct {
	Backend
	reloads int
}

func (r *reloader) Reload(api.Consent) ([]string, error) {
	r.reloads++
	return nil, nil
}

func onlyAnn(_ netip.Addr, user, password string) error {
	if user != "ann" || password != "pw" {
		return errors.New("bad login")
	}
	return nil
}

// request calls the handler itself, with headers written as "Name: value".
func request(s *Server, method, path string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://localhost:9089"+path, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Set(name, value); name == "Host" {
			r.Host = value
		}
	}
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, r)
	return recorder
}

const annsLogin = "Authorization: Basic YW5uOnB3"

func TestOnlyAllowedPagesChangeAnything(t *testing.T) {
	s, backend := start(t), &reloader{}
	s.SetReady(backend)
	// The login is sent throughout, as by a browser that has it cached.
	s.SetGuard(Guard{Login: onlyAnn, Hosts: []string{"rota.example"}, Origins: []string{"https://ops.example"}})
	for _, c := range []struct {
		allowed bool
		headers []string
	}{
		{true, nil},
		{true, []string{"Origin: http://localhost:9089"}},
		{true, []string{"Host: Rota.example:443", "Origin: https://rota.example:443"}},
		{true, []string{"Origin: https://proxy.example", "Sec-Fetch-Site: same-origin"}},
		{true, []string{"Origin: https://ops.example", "Sec-Fetch-Site: cross-site"}},
		{false, []string{"Origin: http://other.example", "Content-Type: text/plain"}},
		{false, []string{"Origin: http://localhost:8080"}},
		{false, []string{"Origin: null"}},
		{false, []string{"Origin: https://ops.example.other.example"}},
		{false, []string{"Referer: http://other.example/page"}},
		{false, []string{"Sec-Fetch-Site: cross-site"}},
		{false, []string{"Sec-Fetch-Site: same-site"}},
		{false, []string{"Host: other.example", "Origin: http://other.example", "Sec-Fetch-Site: same-origin"}},
	} {
		before := backend.reloads
		reply := request(s, post, "/api/v1/reload", append(c.headers, annsLogin)...)
		if (backend.reloads > before) != c.allowed || (reply.Code == http.StatusForbidden) == c.allowed {
			t.Errorf("%q: got %d %s", c.headers, reply.Code, reply.Body)
		}
	}
}

func TestAnotherSiteMayOnlyLinkToTheConsole(t *testing.T) {
	s := start(t)
	const crossSite = "Sec-Fetch-Site: cross-site"
	linked := request(s, get, "/", crossSite, "Sec-Fetch-Dest: document")
	if linked.Code != http.StatusOK || linked.Header().Get("X-Frame-Options") != "DENY" ||
		!strings.Contains(linked.Header().Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("a link: %d %v", linked.Code, linked.Header())
	}
	for path, destination := range map[string]string{"/": "iframe", "/metrics": "document", "/debug/pprof/heap": "image"} {
		if reply := request(s, get, path, crossSite, "Sec-Fetch-Dest: "+destination); reply.Code != http.StatusForbidden {
			t.Errorf("%s as %s: %d", path, destination, reply.Code)
		}
	}
}

func TestPreflight(t *testing.T) {
	s := start(t)
	s.SetGuard(Guard{Login: onlyAnn, Origins: []string{"https://ops.example"}})
	for origin, want := range map[string]string{"https://ops.example": "https://ops.example", "https://other.example": ""} {
		reply := request(s, http.MethodOptions, "/api/v1/session", "Origin: "+origin)
		if reply.Header().Get("Access-Control-Allow-Origin") != want || (reply.Code == http.StatusNoContent) != (want != "") {
			t.Errorf("%s: %d %v", origin, reply.Code, reply.Header())
		}
	}
}

func TestOffLoopbackNeedsALogin(t *testing.T) {
	l := listen(t)
	l.addr = &net.TCPAddr{IP: net.IPv4zero, Port: 9089}
	s := stopLater(t, serve(l, Guard{Login: onlyAnn}, quiet))
	for _, path := range []string{"/", "/metrics", "/debug/pprof/", "/debug/pprof/heap", "/api/v1/openapi.yaml"} {
		for login, want := range map[string]int{"X: none": 401, "Authorization: Basic YW5uOng=": 401, annsLogin: 200} {
			reply := request(s, get, path, "Host: rota.example", login)
			if reply.Code != want || (reply.Header().Get("WWW-Authenticate") != "") != (want == 401) {
				t.Errorf("%s with %s: got %d, want %d", path, login, reply.Code, want)
			}
		}
	}
	if reply := request(s, get, "/healthz", "Host: rota.example"); reply.Code != http.StatusOK {
		t.Errorf("/healthz: %d", reply.Code)
	}
}

func TestThePortServesItsWholeChainOrNone(t *testing.T) {
	authority := testcert.NewAuthority("authority")
	own := authority.Issue("broker")
	for name, c := range map[string]struct {
		rest string
		want int // certificates served
	}{
		"joined with a byte order mark": {"\ufeff" + authority.CertificatePEM, 2},
		"cut short":                     {authority.CertificatePEM[:200], 0},
	} {
		path := filepath.Join(t.TempDir(), "admin.pem")
		if err := os.WriteFile(path, []byte(own.KeyPEM+own.CertificatePEM+c.rest), 0o600); err != nil {
			t.Fatal(err)
		}
		served := 0
		guard, err := LoadGuard(config.Settings{AdminTLSCert: path, AdminTLSKey: path})
		if err == nil {
			served = len(guard.Certificate.Certificate)
		}
		if served != c.want {
			t.Errorf("%s: %d certificates are served, want %d; error %v", name, served, c.want, err)
		}
	}
}
