package admin

import (
	"fmt"
	"log"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rotamq/rota/internal/config"
)

// A route serves one path, or everything under a path that ends in a slash.
type route struct {
	path    string
	public  bool // served to anyone who can reach the port
	handler http.HandlerFunc
}

// A router picks the first route that matches the path as it was sent.
// http.ServeMux would clean the path, and names in it may hold "//".
type router struct {
	routes   []route
	loopback bool // the port is bound to loopback
}

func (s *Server) routes(errorLog *log.Logger) router {
	metrics := promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{
		ErrorLog: errorLog,
		// The process collector fails when descriptors run out, which is when the rest matters most.
		ErrorHandling: promhttp.ContinueOnError,
	})
	return router{
		loopback: config.IsLoopback(s.addr.String()),
		routes: []route{
			{path: "/healthz", public: true, handler: serveHealth},
			{path: "/readyz", public: true, handler: s.serveReadiness},
			{path: "/metrics", handler: metrics.ServeHTTP},
			{path: "/debug/pprof", handler: http.RedirectHandler("/debug/pprof/", http.StatusFound).ServeHTTP},
			{path: "/debug/pprof/cmdline", handler: http.NotFound}, // arguments may hold secrets
			{path: "/debug/pprof/profile", handler: pprof.Profile},
			{path: "/debug/pprof/symbol", handler: pprof.Symbol},
			{path: "/debug/pprof/trace", handler: pprof.Trace},
			{path: "/debug/pprof/", handler: pprof.Index},
		},
	}
}

func (rt router) find(path string) route {
	for _, r := range rt.routes {
		if path == r.path || strings.HasSuffix(r.path, "/") && strings.HasPrefix(path, r.path) {
			return r
		}
	}
	return route{handler: serveNotFound}
}

func (rt router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	found := rt.find(r.URL.Path)
	switch {
	case found.public:
		found.handler(w, r)
	case !rt.loopback:
		http.Error(w, "refused: the admin port has no credentials, so off loopback it serves only /healthz and /readyz; "+
			"bind --admin to 127.0.0.1 for the rest", http.StatusForbidden)
	case !config.IsLoopback(r.Host):
		// A web page can point a name of its own at loopback, and then read the answers.
		http.Error(w, "refused: the Host header must be localhost or a loopback address", http.StatusForbidden)
	default:
		found.handler(w, r)
	}
}

func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if !s.ready.Load() {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func serveNotFound(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "not found; this port serves /healthz, /readyz, /metrics and /debug/pprof/", http.StatusNotFound)
}
