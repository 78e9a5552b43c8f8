package admin

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
)

// In a cluster a request becomes one to each node that it concerns, this one
// included. Those are HTTP over streams that the cluster's secret guards, to a
// second server that answers for its own node alone.

const (
	readPatience   = 3 * time.Second
	changePatience = 10 * time.Second
	maxNodeStreams = 16 // to each node
)

// A Cluster is what the API needs of the cluster that its broker is a node of.
type Cluster interface {
	Name() string
	// Nodes lists all that are known, by name, without reports.
	Nodes() []api.Node
	// Open connects to what JoinCluster returned on another node.
	Open(ctx context.Context, nodeID string) (net.Conn, error)
	Report() (api.Report, error)
	// Partitions are as this node sees them. It knows the state only of those that it leads.
	Partitions() (replicas string, partitions []api.Partition)
	// Drain, Undrain and Remove return once the majority has agreed.
	Drain(ctx context.Context, nodeID string) error
	Undrain(ctx context.Context, nodeID string) error
	Remove(ctx context.Context, nodeID string) error
	// Part describes this node's part of a group that spans the cluster.
	Part(owner, name string) (Part, error)
	// PartOf is Part for a durable subscription.
	PartOf(id string) (Part, error)
	// DurableNamed returns the ID of the durable subscription with that name, or "".
	DurableNamed(owner, name string) (id string, err error)
	// Replicated visits the durable subscriptions, and Stored describes one, without
	// any node's part. Their backlogs are whole if all partitions answered before ctx ended.
	Replicated(ctx context.Context, visit func(*Row)) (whole bool, err error)
	Stored(ctx context.Context, id string) (_ api.SubscriptionDetail, whole bool, err error)
}

// A Part is a group as one node has it. Remote of its Consumers are on others.
type Part struct {
	api.SubscriptionDetail
	Remote int64
}

type nodes struct {
	Cluster
	self    api.Node
	client  *http.Client
	server  *http.Server
	streams *streamListener
}

// JoinCluster makes the API answer for the whole cluster. Call it before
// SetReady, and hand it the streams that other nodes open.
func (s *Server) JoinCluster(cluster Cluster, own Backend) (serveNode func(net.Conn)) {
	n := &nodes{Cluster: cluster, streams: newStreamListener(s.addr)}
	for _, node := range cluster.Nodes() {
		if node.Self {
			n.self = node
		}
	}
	n.client = &http.Client{Transport: &http.Transport{
		DialContext: n.dial, MaxConnsPerHost: maxNodeStreams, MaxIdleConnsPerHost: maxNodeStreams / 4, IdleConnTimeout: idleTimeout / 2,
	}}
	// The node that a request came to has checked and logged it.
	inner := &Server{log: slog.New(slog.DiscardHandler), listing: make(chan struct{}, 1), console: http.NotFoundHandler()}
	inner.SetGuard(Guard{})
	inner.SetReady(own)
	inner.routes = n.routes(inner)
	n.server = &http.Server{
		Handler:        http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { inner.find(r).handler(w, r) }),
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, ErrorLog: s.http.ErrorLog,
	}
	go func() { _ = n.server.Serve(n.streams) }() // it fails only by being closed
	s.nodes.Store(n)
	return n.streams.offer
}

func (n *nodes) close() {
	_ = n.server.Close() // the listener's Close cannot fail
	n.client.CloseIdleConnections()
}

func (n *nodes) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if id, _, _ := strings.Cut(address, ":"); id != n.self.ID {
		ctx, cancel := context.WithTimeout(ctx, changePatience) // a dial outlives its request
		defer cancel()
		return n.Open(ctx, id)
	}
	near, far := net.Pipe()
	go n.streams.offer(far)
	return near, nil
}

// routes are the protocol between nodes, which may differ in version: add to it, and change nothing.
func (n *nodes) routes(s *Server) []route {
	on := s.on
	return []route{
		on(get, "/report", n.report),
		on(get, "/part", n.showPart, "Owner", "Name", "ID"),
		on(get, subscriptionsPath, n.shareSubscriptions((*call).subscriptionSelection), subscriptionParameters...),
		on(get, monitorSubscriptionsPath, n.shareSubscriptions((*call).subscriptionRanking), monitorSubscriptionParameters...),
		on(get, clientsPath, n.shareClients((*call).clientSelection), clientParameters...),
		on(get, monitorClientsPath, n.shareClients((*call).clientRanking), monitorClientParameters...),
		on(get, "/subscriptions/{ID}", (*call).showSubscription),
		on(patch, "/subscriptions/{ID}", (*call).configureSubscription),
		on(remove, "/subscriptions/{ID}", (*call).deleteSubscription),
		on(get, "/subscriptions/{ID}/messages", (*call).peek, "Limit"),
		on(remove, "/subscriptions/{ID}/messages", (*call).purge),
		on(remove, "/named/{ClientID}/{SubName...}", (*call).deleteSubscriptionNamed),
		on(remove, "/connection", (*call).disconnect, "ClientID"),
		on(remove, "/session", (*call).deleteSession, "ClientID"),
		on(post, "/reload", (*call).reload, "AllowEveryone"),
	}
}

func (n *nodes) showPart(c *call) (any, error) {
	if id := c.query.Get("ID"); id != "" {
		return n.PartOf(id)
	}
	return n.Part(c.query.Get("Owner"), c.query.Get("Name"))
}

// either picks a route's handler by whether the broker is in a cluster.
func either(alone, clustered handler) handler {
	return func(c *call) (any, error) {
		if c.nodes != nil {
			return clustered(c)
		}
		return alone(c)
	}
}

type nodeRequest struct {
	method, path string
	query        url.Values
	body         any
}

// An answer is a node's reply, or why there is none.
type answer[T any] struct {
	node  api.Node
	value T
	err   error
}

var errDown = errors.New("it is down")

// members are the nodes that may hold something: one that has left took all with it.
func (n *nodes) members() (members []api.Node) {
	for _, node := range n.Nodes() {
		if node.Status != api.Left {
			members = append(members, node)
		}
	}
	return members
}

func askAll[T any](c *call, request nodeRequest) []answer[T] {
	return ask[T](c, c.nodes.members(), func(int) nodeRequest { return request })
}

// ask makes a request of each node at once.
func ask[T any](c *call, nodes []api.Node, requestOf func(i int) nodeRequest) []answer[T] {
	answers := make([]answer[T], len(nodes))
	var all sync.WaitGroup
	for i, node := range nodes {
		all.Go(func() {
			answers[i].node = node
			answers[i].err = c.askNode(node, requestOf(i), &answers[i].value)
		})
	}
	all.Wait()
	return answers
}

func (c *call) askNode(node api.Node, r nodeRequest, result any) error {
	if node.Status != api.Up {
		return errDown
	}
	ctx, patience, silence := c.Context(), readPatience, ""
	if r.method != get {
		// A caller that hangs up must not leave a change made on only some nodes.
		ctx, patience, silence = context.WithoutCancel(ctx), changePatience, ", and may yet make the change"
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	remote := api.Remote{URL: "http://" + node.ID, HTTP: c.nodes.client}
	err := remote.Call(ctx, r.method, r.path, r.query, r.body, result)
	switch {
	case err == nil || codeOf(err) != "":
		return err
	case ctx.Err() != nil:
		return errors.New("it did not answer within " + patience.String() + silence)
	}
	return errors.New("it did not answer" + silence + ": " + strings.TrimPrefix(err.Error(), "no answer from the admin port at "+remote.URL+": "))
}

// codeOf is empty unless err is a refusal.
func codeOf(err error) api.Code {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Code
	}
	return ""
}

// answered keeps the answers that have a value, and names the other nodes. One
// that has nothing of the kind is neither.
func answered[T any](answers []answer[T]) (good []answer[T], gaps api.Gaps) {
	for _, a := range answers {
		if a.err == nil {
			good = append(good, a)
		} else if codeOf(a.err) != api.NotFound {
			gaps.Missing = append(gaps.Missing, a.node.Name)
		}
	}
	return good, gaps
}

func errMissing(gaps api.Gaps, consequence string) error {
	return api.Errorf(api.Unavailable, "no answer from %s, so %s", nodeNames(gaps.Missing), consequence)
}

func nodeNames(names []string) string {
	if len(names) == 1 {
		return "the node " + names[0]
	}
	return "the nodes " + strings.Join(names, ", ")
}
