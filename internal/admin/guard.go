package admin

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/textfile"
)

// A Guard says who may use the port. It is replaced whole, and never changed.
type Guard struct {
	// Login checks a request's credentials, and is nil if none are configured.
	// An *api.Error says that it could not tell.
	Login func(from netip.Addr, user, password string) error
	// Hosts are the names, besides loopback, by which a loopback port may be reached.
	Hosts []string
	// Origins are the web sites whose pages may call the API.
	Origins []string
	// Certificate turns TLS on. Whether there is one is settled at the start.
	Certificate *tls.Certificate
}

var errNotReady = api.Errorf(api.Unavailable, "the broker is starting or stopping")

// LoadGuard reads the port's certificate. If logins are configured, its Login
// lets nobody in, and is for the running broker to replace.
func LoadGuard(settings config.Settings) (Guard, error) {
	guard := Guard{Hosts: settings.AdminHosts, Origins: settings.AdminOrigins}
	if settings.AdminPasswordFile != "" {
		guard.Login = func(netip.Addr, string, string) error { return errNotReady }
	}
	if settings.AdminTLSCert != "" {
		certificate, err := textfile.KeyPair(
			textfile.PEM{Setting: "admin_tls_cert", Path: settings.AdminTLSCert},
			textfile.PEM{Setting: "admin_tls_key", Path: settings.AdminTLSKey})
		if err != nil {
			return Guard{}, err
		}
		guard.Certificate = &certificate
	}
	return guard, nil
}

var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"X-Frame-Options":              "DENY",
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range safetyHeaders {
		w.Header().Set(name, value)
	}
	if found := s.find(r); found.public || s.admit(w, r) {
		found.handler(w, r)
	}
}

// admit answers the request itself unless it reports true. The origin is
// checked before the login, which a browser adds to any page's requests.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) bool {
	guard := s.guard.Load()
	refuse := func(why string) bool {
		writeError(w, api.Errorf(api.Forbidden, "%s", why))
		return false
	}
	switch origin := r.Header.Get("Origin"); {
	case !s.loopback && guard.Login == nil:
		return refuse("the admin port has no credentials, so off loopback it serves only /healthz and /readyz; " +
			"set admin_password_file, or bind --admin to 127.0.0.1")
	case s.loopback && !config.IsLoopback(r.Host) && !guard.knowsHost(r.Host):
		// A web page can point a name of its own at loopback, and then read the answers.
		return refuse("the Host header must be localhost, a loopback address or one of admin_hosts")
	case origin != "" && containsFold(guard.Origins, origin):
		if allowOrigin(w.Header(), origin); r.Method == http.MethodOptions {
			w.WriteHeader(http.StatusNoContent)
			return false
		}
	case fromAnotherSite(r) && !opensConsole(r):
		return refuse("the request comes from a web page of another origin, which is not one of admin_origins")
	}
	if err := s.login(guard, r); err != nil {
		writeError(w, err)
		return false
	}
	return true
}

func (s *Server) login(guard *Guard, r *http.Request) error {
	if guard.Login == nil {
		return nil
	}
	user, password, given := r.BasicAuth()
	if !given {
		return api.Errorf(api.NotAuthenticated, "the admin port needs a login")
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // the server wrote it
	err := guard.Login(from.Addr(), user, password)
	if _, undecided := errors.AsType[*api.Error](err); err == nil || undecided {
		return err
	}
	// The name is left out: people type their password there.
	s.quiet.Warn("refused a login on the admin port", "from", r.RemoteAddr)
	return api.Errorf(api.NotAuthenticated, "%v", err)
}

func (g *Guard) knowsHost(host string) bool {
	name, _, err := net.SplitHostPort(host)
	return containsFold(g.Hosts, host) || err == nil && containsFold(g.Hosts, name)
}

func containsFold(list []string, text string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, text) })
}

func allowOrigin(header http.Header, origin string) {
	header.Set("Vary", "Origin")
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true")
	header.Set("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
}

// fromAnotherSite goes by the best evidence that the browser gave. Browsers
// send Sec-Fetch-Site only to HTTPS and loopback, but Origin with every change.
func fromAnotherSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	for _, name := range []string{"Origin", "Referer"} {
		if value := r.Header.Get(name); value != "" {
			page, err := url.Parse(value)
			return err != nil || !strings.EqualFold(page.Host, r.Host)
		}
	}
	return false
}

// opensConsole lets a link on another site lead to the console.
func opensConsole(r *http.Request) bool {
	destination := r.Header.Get("Sec-Fetch-Dest")
	return r.Method == get && r.URL.Path == "/" && r.Header.Get("Origin") == "" && (destination == "" || destination == "document")
}
