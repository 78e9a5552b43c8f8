package admin

import (
	_ "embed"
	"fmt"
	"log"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rotamq/rota/internal/admin/api"
)

//go:embed openapi.yaml
var openAPI []byte

const (
	get    = http.MethodGet
	post   = http.MethodPost
	patch  = http.MethodPatch
	remove = http.MethodDelete
)

// apiRoutes are the routes that openapi.yaml describes.
func (s *Server) apiRoutes(errorLog *log.Logger) []route {
	metrics := promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{
		ErrorLog: errorLog,
		// The process collector fails when descriptors run out, which is when the rest matters most.
		ErrorHandling: promhttp.ContinueOnError,
	})
	on := func(method, pattern string, handler func(*call) (any, error), parameters ...string) route {
		return route{method: method, pattern: pattern, handler: s.answer(handler, parameters)}
	}
	return []route{
		{method: get, pattern: "/healthz", handler: serveHealth, public: true},
		{method: get, pattern: "/readyz", handler: s.serveReadiness, public: true},
		{method: get, pattern: "/metrics", handler: metrics.ServeHTTP},
		{method: get, pattern: "/api/v1/openapi.yaml", handler: serveOpenAPI},

		on(get, "/api/v1/figures", (*call).figures),
		on(post, "/api/v1/reload", (*call).reload, "AllowEveryone"),
		on(get, "/api/v1/subscriptions", (*call).listSubscriptions, "Search", "Owner", "Name", "Only", "Sort", "Order", "Offset", "Limit"),
		on(get, "/api/v1/subscriptions/{ID}", (*call).showSubscription),
		on(patch, "/api/v1/subscriptions/{ID}", (*call).configureSubscription),
		on(remove, "/api/v1/subscriptions/{ID}", (*call).deleteSubscription),
		on(get, "/api/v1/subscriptions/{ID}/messages", (*call).peek, "Limit"),
		on(remove, "/api/v1/subscriptions/{ID}/messages", (*call).purge),
		on(get, "/api/v1/clients", (*call).listClients, "Search", "ClientID", "Only", "Sort", "Order", "Offset", "Limit"),
		on(remove, "/api/v1/connection", (*call).disconnect, "ClientID"),
		on(remove, "/api/v1/session", (*call).deleteSession, "ClientID"),

		on(get, "/ima/v1/service/status", (*call).status),
		on(get, "/ima/v1/service/status/{Component}", (*call).status),
		on(remove, "/ima/v1/service/Subscription/{ClientID}/{SubName...}", (*call).deleteSubscriptionNamed),
		on(remove, "/ima/v1/service/MQTTClient/{ClientID...}", (*call).deleteSession),
		on(get, "/ima/v1/monitor/Subscription", (*call).monitorSubscriptions,
			"SubName", "TopicString", "ClientID", "MessagingPolicy", "SubType", "StatType", "ResultCount"),
		on(get, "/ima/v1/monitor/MQTTClient", (*call).monitorClients, "ClientID", "ConnectionState", "StatType", "ResultCount"),
		on(get, "/ima/v1/configuration", (*call).showObjects),
		on(post, "/ima/v1/configuration", (*call).putObjects),
		on(get, "/ima/v1/configuration/{Type}", (*call).showObjects),
		on(get, "/ima/v1/configuration/{Type}/{Name...}", (*call).showObjects),
		on(remove, "/ima/v1/configuration/{Type}/{Name...}", (*call).deleteObject, "DiscardSharers", "AllowEveryone"),
	}
}

var profileRoutes = []route{
	{method: get, pattern: "/debug/pprof/cmdline", handler: http.NotFound}, // arguments may hold secrets
	{method: get, pattern: "/debug/pprof/profile", handler: pprof.Profile},
	{method: get, pattern: "/debug/pprof/symbol", handler: pprof.Symbol},
	{method: post, pattern: "/debug/pprof/symbol", handler: pprof.Symbol},
	{method: get, pattern: "/debug/pprof/trace", handler: pprof.Trace},
	{method: get, pattern: "/debug/pprof/", handler: pprof.Index},
	{method: get, pattern: "/debug/pprof/{Profile}", handler: pprof.Index},
	{method: get, pattern: "/debug/pprof", handler: http.RedirectHandler("/debug/pprof/", http.StatusFound).ServeHTTP},
}

func (s *Server) find(r *http.Request) route {
	for _, rt := range s.routes {
		if rt.match(r) {
			return rt
		}
	}
	inAPI := strings.HasPrefix(r.URL.Path, "/ima/") || strings.HasPrefix(r.URL.Path, "/api/")
	if !inAPI && (r.Method == get || r.Method == http.MethodHead) {
		return route{handler: s.console.ServeHTTP}
	}
	return route{handler: serveBadRoute}
}

func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if s.backend.Load() == nil {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	if fit := s.fit.Load(); fit != nil {
		if err := (*fit)(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ready")
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI) // the client has gone
}

func serveBadRoute(w http.ResponseWriter, r *http.Request) {
	writeError(w, api.Errorf(api.BadRoute, "%s %.200q is not a route; /api/v1/openapi.yaml lists them", r.Method, r.URL.Path))
}
