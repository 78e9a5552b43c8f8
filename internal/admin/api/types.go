// Package api has the shapes that the admin API sends, which openapi.yaml
// explains, and a client for it.
package api

import (
	"encoding/json"
	"time"
)

// Figures are the totals of the whole broker.
type Figures struct {
	Time, Started                          time.Time
	Published, Delivered, Dropped, Refused uint64

	Backlog, Clients, Sessions, Subscriptions, Retained, PausedPublishers int64
	MemoryBytes, MemoryLimit, MessageBytes, StateBytes, StoreBytes        int64
	StoreFull                                                             bool

	// Nodes are those of a cluster whose figures are summed.
	Nodes []string `json:",omitempty"`
	Gaps
}

// A Subscription is a row of a listing.
type Subscription struct {
	ID, Owner, Name, Filter                    string
	Durable, Shared, Exclusive, Administrative bool
	Consumers, Backlog, InFlight               int64
	OldestSeconds                              float64
	Published, Dropped                         int64
	// In a cluster it is on one Node, or Spans them all.
	Node  string `json:",omitempty"`
	Spans bool   `json:",omitempty"`
}

// SubscriptionPage is part of a listing.
type SubscriptionPage struct {
	Total         int
	Subscriptions []Subscription
	Gaps
}

// SubscriptionDetail is all that is known of one subscription.
type SubscriptionDetail struct {
	Subscription
	Selector, Policy      string
	Members               []string
	Options               Options
	Drops                 map[string]int64
	BacklogHigh, Rejected int64
	Parts                 []Part `json:",omitempty"`
	Gaps
}

// Options are what an administrator can change in a living subscription. A
// zero field is unset.
type Options struct {
	Dispatch            string `json:",omitempty"`
	IdleExpiry          int64  `json:",omitempty"`
	MaxDeliveries       int64  `json:",omitempty"`
	MaxMessages         int64  `json:",omitempty"`
	MaxMessagesBehavior string `json:",omitempty"`
}

// A Message is one of a backlog.
type Message struct {
	Topic             string
	QoS, Size         int
	Payload, Encoding string
	Truncated         bool
	Expires           time.Time `json:",omitzero"`
	ContentType       string    `json:",omitempty"`
	Properties        []Property
	Node              string `json:",omitempty"`
}

// A Property is an MQTT user property or a JMS property.
type Property struct{ Name, Value string }

// Messages is the reply to a peek.
type Messages struct {
	Messages []Message
	Gaps
}

// A Client is connected, or else an offline MQTT session.
type Client struct {
	ClientID, User, Protocol, Address string
	Connected, Persistent             bool
	Since                             time.Time `json:",omitzero"`
	Subscriptions                     int
	Node                              string `json:",omitempty"`
}

// ClientPage is part of a listing.
type ClientPage struct {
	Total   int
	Clients []Client
	Gaps
}

// ServerStatus is the Server component of Amlen's status.
type ServerStatus struct {
	Name, UID, Status          string
	State                      int
	StateDescription           string
	ServerTime                 time.Time
	UpTimeSeconds              int64
	UpTimeDescription, Version string
	ErrorCode                  int
	ErrorMessage               string
	Warnings                   []string
}

// An Object is a policy or an administrative subscription.
type Object struct {
	Type, Name string
	Source     Source
	Fields     json.RawMessage // a JSON object
}

// A Source says where an Object is declared.
type Source string

// An undeclared object is an administrative subscription that has gone from
// the file, and is kept for the sake of its backlog.
const (
	FromFile   Source = "file"
	FromAPI    Source = "api"
	Undeclared Source = "undeclared"
)

// Consent is what a request to reload, or to delete an Object, agrees to beyond that.
type Consent struct{ DiscardSharers, AllowEveryone bool }
