package admin

import (
	"math"

	"github.com/rotamq/rota/internal/config"
)

// This file has Amlen's monitor routes.

type amlenSubscription struct {
	SubName, TopicString, ClientID                          string
	IsDurable, IsShared                                     string
	BufferedMsgs, BufferedMsgsHWM                           int64
	BufferedPercent, BufferedHWMPercent                     float64
	MaxMessages                                             int64
	PublishedMsgs, RejectedMsgs, DiscardedMsgs, ExpiredMsgs int64
	Consumers                                               int64
	MessagingPolicy                                         string
	ConfigType                                              string `json:",omitempty"`
	Node                                                    string `json:",omitempty"`
}

func amlenBool(b bool) string {
	if b {
		return "True"
	}
	return "False"
}

func (r *Row) percent(messages int64) float64 {
	if r.MaxMessages <= 0 {
		return 0
	}
	return math.Round(1000*float64(messages)/float64(r.MaxMessages)) / 10
}

func (r *Row) amlen() amlenSubscription {
	return amlenSubscription{
		SubName: r.Name, TopicString: r.Filter, ClientID: r.Owner,
		IsDurable: amlenBool(r.Durable), IsShared: amlenBool(r.Shared),
		BufferedMsgs: r.Backlog, BufferedMsgsHWM: r.BacklogHigh,
		BufferedPercent: r.percent(r.Backlog), BufferedHWMPercent: r.percent(r.BacklogHigh),
		MaxMessages:   max(r.MaxMessages, 0),
		PublishedMsgs: r.Published, RejectedMsgs: r.Rejected, DiscardedMsgs: r.Dropped - r.Expired, ExpiredMsgs: r.Expired,
		Consumers: r.Consumers, MessagingPolicy: r.Policy, ConfigType: r.ConfigType, Node: r.Node,
	}
}

var statTypes = func() map[string]func(a, b *Row) int {
	identity := bySubscriptionName
	types := map[string]func(a, b *Row) int{"AllUnsorted": identity}
	for name, key := range map[string]func(a, b *Row) int{
		"PublishedMsgs":      by(func(r *Row) int64 { return r.Published }),
		"BufferedMsgs":       by(func(r *Row) int64 { return r.Backlog }),
		"BufferedPercent":    by(func(r *Row) float64 { return r.percent(r.Backlog) }),
		"BufferedHWMPercent": by(func(r *Row) float64 { return r.percent(r.BacklogHigh) }),
		"RejectedMsgs":       by(func(r *Row) int64 { return r.Rejected }),
		"DiscardedMsgs":      by(func(r *Row) int64 { return r.Dropped - r.Expired }),
		"ExpiredMsgs":        by(func(r *Row) int64 { return r.Expired }),
	} {
		types[name+"Lowest"], types[name+"Highest"] = ordered(key, 1, identity), ordered(key, -1, identity)
	}
	return types
}()

func (c *call) resultCount() int { return c.number("ResultCount", 25, 1, 100) }

func (c *call) subscriptionRanking() selection[Row] {
	name, filter, owner, policy := c.like("SubName"), c.like("TopicString"), c.like("ClientID"), c.like("MessagingPolicy")
	kind := choose(c, "SubType", all, map[string]func(*Row) bool{
		"All": all[Row], "Durable": isDurable, "Nondurable": isNonDurable, "Admin": isAdministrative,
	})
	return selection[Row]{
		page:   &page[Row]{compare: choose(c, "StatType", statTypes["PublishedMsgsHighest"], statTypes), limit: c.resultCount()},
		named:  func(r *Row) bool { return name(r.Name) && filter(r.Filter) && owner(r.Owner) },
		wanted: func(r *Row) bool { return kind(r) && policy(r.Policy) },
	}
}

func (c *call) monitorSubscriptions() (any, error) {
	s := c.subscriptionRanking()
	gaps, err := c.selectSubscriptions(s)
	list := []amlenSubscription{}
	for _, row := range s.rows() {
		list = append(list, row.amlen())
	}
	return withGaps(gaps, field{"Subscription", list}), err
}

type amlenClient struct {
	ClientID          string
	IsConnected       bool
	LastConnectedTime int64
	Node              string `json:",omitempty"`
}

func (c *call) clientRanking() selection[client] {
	oldest := ordered(bySince, 1, byClientID)
	orders := map[string]func(a, b *client) int{"LastConnectedTimeOldest": oldest, "AllUnsorted": byClientID}
	id := c.like("ClientID")
	return selection[client]{
		page:  &page[client]{compare: choose(c, "StatType", oldest, orders), limit: c.resultCount()},
		named: func(row *client) bool { return row.Protocol == config.MQTT && id(row.ClientID) },
		wanted: choose(c, "ConnectionState", isOffline, map[string]func(*client) bool{
			"All": all[client], "Connected": isConnected, "Disconnected": isOffline,
		}),
	}
}

func (c *call) monitorClients() (any, error) {
	s := c.clientRanking()
	gaps, err := c.selectClients(s)
	list := []amlenClient{}
	for _, row := range s.rows() {
		entry := amlenClient{ClientID: row.ClientID, IsConnected: row.Connected, Node: row.Node}
		if !row.Since.IsZero() {
			entry.LastConnectedTime = row.Since.UnixNano()
		}
		list = append(list, entry)
	}
	return withGaps(gaps, field{"MQTTClient", list}), err
}
