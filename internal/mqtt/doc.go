// Package mqtt speaks MQTT 3.1, 3.1.1 and 5 between netpoll and the engine.
//
// A client's connections and session all live on the loop that its client ID
// hashes to. That loop's hub owns them, so nothing here takes a lock after the
// greeting.
//
// # Files
//
//	server, greet, conn            The hubs, a CONNECT, and a connection's packets
//	session, will, rights          What a client ID keeps, and what it may do
//	inbound, series, held, acks    A PUBLISH from a client, a run of them, a paused one, its answer
//	outbound, inflight, output     A PUBLISH to a client, its packet ID, and the way to the socket
//	resend, loss                   Flights that come back from the store, to be sent or given up
//	subscribe, unsubscribe         Those packets; subscriptionset has the session's list.
//	filter, topic, options, alias  Prefixes and topic rules, the rota_ properties, topic aliases
//	persist, record, restore       Writing sessions, decoding them, and a start from the store
//	manage                         What an administrator does
//	cluster, claim, lease          In a cluster: a hub's state, client IDs, and losing the majority
//	hosted, load, export           Sessions in the catalog, fetched from it, and converted for it
//
// # Back-pressure
//
// A paused publisher gets no acknowledgements, but is still read, so that its own
// acknowledgements and pings get through.
//
// Reading stops, and the keep-alive clock with it:
//
//   - past 1 MiB of held publishes, or with any while memory for messages or input is used up;
//   - while 65,536 acknowledgements or 1 MiB of other output wait for the disk;
//   - while a large packet waits for memory.
//
// It also stops past 1 MiB of replies that the client has not read, but then the clock runs
// on.
//
// A connection's memory follows the bytes that it has sent, whatever length its packet claims.
// A disconnected consumer with over 1 MiB unsent is closed at once, so it may not get the
// DISCONNECT.
//
// # Stored forms
//
// Package store defines objects and holds, and package engine the form of a message.
//
//	THING                     STORED AS                 LAYOUT
//	Session and will          object s + ID (8 bytes,   Flags: persistent (bit 0), has a will
//	                          big-endian)               (1), the will expires (2). Expiry in
//	                                                    seconds (4 bytes), when it went offline
//	                                                    or 0 (8), the client ID's length (2) and
//	                                                    the client ID, the user's length (4) and
//	                                                    the user. For a will: delay and expiry
//	                                                    in seconds (4 each), the length (4) and
//	                                                    the JSON of its sender's identity, then
//	                                                    the message.
//	A session's subscription  object u + session ID +   QoS (bits 0-1) and no-local (2), the
//	                          filter                    queue (8 bytes), then 4 bytes:
//	                                                    subscription identifier (bits 0-27) and
//	                                                    Retain As Published (28).
//	Delivery in flight        hold of the session's     The note has the subscription identifier
//	                          ID, slot = packet ID      (bits 0-27), retain (28), wants a
//	                                                    failure notice (29), the packet awaited
//	                                                    (30-31: PUBACK, PUBREC, -, PUBCOMP) and
//	                                                    a sequence number (32-63). One with bit
//	                                                    29 may outlive its session; a start then
//	                                                    sends the notice and releases it.
//	QoS 2 publish awaiting    the same, slot = 65,536   No note or message.
//	PUBREL                    + packet ID
package mqtt
