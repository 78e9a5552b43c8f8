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

// The listings, which nodes also ask of each other.
const (
	subscriptionsPath        = "/api/v1/subscriptions"
	clientsPath              = "/api/v1/clients"
	monitorSubscriptionsPath = "/ima/v1/monitor/Subscription"
	monitorClientsPath       = "/ima/v1/monitor/MQTTClient"
)

var (
	subscriptionParameters        = []string{"Search", "Owner", "Name", "Only", "Sort", "Order", "Offset", "Limit"}
	clientParameters              = []string{"Search", "ClientID", "Only", "Sort", "Order", "Offset", "Limit"}
	monitorSubscriptionParameters = []string{"SubName", "TopicString", "ClientID", "MessagingPolicy", "SubType", "StatType", "ResultCount"}
	monitorClientParameters       = []string{"ClientID", "ConnectionState", "StatType", "ResultCount"}
)

// apiRoutes are the routes that openapi.yaml describes.
func (s *Server) apiRoutes(errorLog *log.Logger) []route {
	metrics := promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{
		ErrorLog: errorLog,
		// The process collector fails when descriptors run out, which is when the rest matters most.
		ErrorHandling: promhttp.ContinueOnError,
	})
	on := s.on
	return []route{
		{method: get, pattern: "/healthz", handler: serveHealth, public: true},
		{method: get, pattern: "/readyz", handler: s.serveReadiness, public: true},
		{method: get, pattern: "/metrics", handler: metrics.ServeHTTP},
		{method: get, pattern: "/api/v1/openapi.yaml", handler: serveOpenAPI},

		on(get, "/api/v1/figures", either((*call).figures, (*call).clusterFigures)),
		on(get, "/api/v1/cluster", (*call).showCluster),
		on(post, "/api/v1/cluster/nodes/{Node}/drain", onNode(drainNode)),
		on(remove, "/api/v1/cluster/nodes/{Node}/drain", onNode(undrainNode)),
		on(remove, "/api/v1/cluster/nodes/{Node}", onNode(removeNode)),
		on(post, "/api/v1/reload", either((*call).reload, (*call).reloadCluster), "AllowEveryone"),
		on(get, subscriptionsPath, (*call).listSubscriptions, subscriptionParameters...),
		on(get, "/api/v1/subscriptions/{ID}", either((*call).showSubscription, byKind((*call).showReplicated, (*call).showInCluster))),
		on(patch, "/api/v1/subscriptions/{ID}", either((*call).configureSubscription, byKind((*call).configureSubscription, (*call).configureInCluster))),
		on(remove, "/api/v1/subscriptions/{ID}", either((*call).deleteSubscription, byKind((*call).deleteSubscription, (*call).deleteInCluster))),
		on(get, "/api/v1/subscriptions/{ID}/messages", either((*call).peek, byKind((*call).peek, (*call).peekInCluster)), "Limit"),
		on(remove, "/api/v1/subscriptions/{ID}/messages", either((*call).purge, byKind((*call).purgeReplicated, (*call).purgeInCluster))),
		on(get, clientsPath, (*call).listClients, clientParameters...),
		on(remove, "/api/v1/connection", either((*call).disconnect, clientInCluster("/connection")), "ClientID"),
		on(remove, "/api/v1/session", either((*call).deleteSession, clientInCluster("/session")), "ClientID"),

		on(get, "/ima/v1/service/status", (*call).status),
		on(get, "/ima/v1/service/status/{Component}", (*call).status),
		on(remove, "/ima/v1/service/Subscription/{ClientID}/{SubName...}", either((*call).deleteSubscriptionNamed, (*call).deleteNamedInCluster)),
		on(remove, "/ima/v1/service/MQTTClient/{ClientID...}", either((*call).deleteSession, clientInCluster("/session"))),
		on(get, monitorSubscriptionsPath, (*call).monitorSubscriptions, monitorSubscriptionParameters...),
		on(get, monitorClientsPath, (*call).monitorClients, monitorClientParameters...),
		on(get, "/ima/v1/monitor/Cluster", (*call).monitorCluster),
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
