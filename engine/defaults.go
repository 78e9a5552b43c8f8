package engine

import "time"

// A Spread says how many consumers get a message. Unset, it is one member of
// each matching subscription. The values are stored, and never change.
type Spread uint8

const (
	// Any is one member of one matching subscription.
	Any Spread = iota + 1
	// All is every connected member of every matching subscription.
	All
)

// A TopicDefault gives the messages on a filter's topics the options that
// their publishers do not state.
type TopicDefault struct {
	Filter     string
	Delivery   Spread
	Notify     bool
	TimeToLive time.Duration
}
