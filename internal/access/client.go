package access

import "time"

// A Client is a connection or an offline session, as administrators see it.
type Client struct {
	ID         string
	User       string // empty if it is anonymous
	Protocol   string // config.MQTT or config.AMQP
	Address    string // empty if it is not connected
	Connected  bool
	Persistent bool
	// Since is when it connected, or else when it left.
	Since         time.Time
	Subscriptions int
}
