package websocket

import (
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// Origins says which web pages may open one connection.
type Origins struct {
	// Allowed lists origins such as "https://app.example.com", or has "*".
	Allowed []string
	// Local is a client on loopback, where being able to connect may be all the
	// right that it needs.
	Local bool
	// Secure is a connection under TLS, on which a browser has checked the host name.
	Secure bool
}

// check lets in what is not a page: a request with no Origin, or with the one
// that client libraries make up from the address that they dial.
func (o Origins) check(request *http.Request) *Refusal {
	origin := normalize(request.Header.Get("Origin"))
	// A page can change neither its Origin nor this.
	browser := strings.HasPrefix(request.UserAgent(), "Mozilla/")
	if origin == "" || !browser && !o.Local ||
		slices.ContainsFunc(o.Allowed, func(allowed string) bool { return allowed == "*" || normalize(allowed) == origin }) {
		return nil
	}
	scheme, authority, _ := strings.Cut(origin, "://")
	dialed := strings.ToLower(request.Host)
	name, _ := splitPort(dialed)
	switch {
	case normalize(scheme+"://"+dialed) != origin && (browser || authority != name):
		return refuse(http.StatusForbidden, "origin %.128q is not among the listener's origins", origin)
	case o.Local && !o.Secure && !namesThisMachine(name):
		// Whoever owns that name can point it here after their page has loaded.
		return refuse(http.StatusForbidden, "origin %.128q does not name this machine, and is not among the listener's origins", origin)
	}
	return nil
}

// normalize spells an origin as browsers do.
func normalize(origin string) string {
	origin = strings.TrimSuffix(strings.ToLower(origin), "/")
	if bare, port := splitPort(origin); port == "80" && strings.HasPrefix(origin, "http:") || port == "443" && strings.HasPrefix(origin, "https:") {
		return bare
	}
	return origin
}

// splitPort also takes an IPv6 address without brackets, which Paho Python sends.
func splitPort(text string) (rest, port string) {
	rest = strings.TrimRight(text, "0123456789")
	if bare, ok := strings.CutSuffix(rest, ":"); ok {
		return bare, text[len(rest):]
	}
	return text, ""
}

func namesThisMachine(name string) bool {
	if _, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil {
		return true // no name was looked up
	}
	own, _ := os.Hostname()
	return name == "localhost" || name != "" && strings.EqualFold(name, own)
}
