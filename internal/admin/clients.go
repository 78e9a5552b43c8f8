package admin

import (
	"cmp"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
)

type client = api.Client

func byClientID(a, b *client) int {
	return cmp.Or(strings.Compare(a.ClientID, b.ClientID), strings.Compare(a.Protocol, b.Protocol),
		strings.Compare(a.Address, b.Address), strings.Compare(a.Node, b.Node))
}

func bySince(a, b *client) int { return a.Since.Compare(b.Since) }

var clientSorts = map[string]func(a, b *client) int{
	"ClientID":      byClientID,
	"User":          by(func(c *client) string { return c.User }),
	"Protocol":      by(func(c *client) string { return c.Protocol }),
	"Address":       by(func(c *client) string { return c.Address }),
	"Node":          by(func(c *client) string { return c.Node }),
	"Since":         bySince,
	"Subscriptions": by(func(c *client) int { return c.Subscriptions }),
}

func isConnected(c *client) bool { return c.Connected }
func isOffline(c *client) bool   { return !c.Connected }

func (c *call) clientSelection() selection[client] {
	found, id := c.search(), c.exactly("ClientID")
	return selection[client]{
		page:   pageOf(c, byClientID, clientSorts),
		named:  func(row *client) bool { return id(row.ClientID) && found(row.ClientID, row.User, row.Address) },
		wanted: choose(c, "Only", all, map[string]func(*client) bool{"connected": isConnected, "offline": isOffline}),
	}
}

func (c *call) listClients() (any, error) {
	s := c.clientSelection()
	gaps, err := c.selectClients(s)
	return api.ClientPage{Total: s.total, Clients: s.rows(), Gaps: gaps}, err
}

func (c *call) clientID() string { return cmp.Or(c.PathValue("ClientID"), c.query.Get("ClientID")) }

func (c *call) disconnect() (any, error) {
	return c.onClient("The client is disconnected.", c.backend.Disconnect)
}

func (c *call) deleteSession() (any, error) {
	return c.onClient("The session is deleted.", c.backend.DeleteSession)
}

func (c *call) onClient(message string, change func(clientID string) error) (any, error) {
	id := c.clientID()
	if id == "" {
		return nil, api.Errorf(api.Required, "ClientID is required")
	}
	return done(message, nil, change(id))
}
