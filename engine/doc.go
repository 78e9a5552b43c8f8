// Package engine routes messages to subscriptions and dispatches them to
// consumers. It knows no socket, wire format or disk: a protocol calls a Loop
// with events, and gets deliveries back through a Sink.
//
// There is one Loop per event loop. Each subscription and each consumer is
// owned by one of them, and loops talk only through mailboxes. Unless its
// comment says otherwise, a method of Loop, Consumer, Member or Publisher may
// be called only on the loop that owns the receiver.
//
// # Files
//
// Start with the path of one message on one node, in this order:
//
//	engine, loop                  What all loops share; what one owns, and its Turn and Tick
//	message, publish              A Message is matched, admitted and routed.
//	subscription, entry           It is sent at once, or becomes an entry of a backlog.
//	dispatch                      A group picks a member.
//	member, consumer              A client's share in a subscription, and its room
//	delivery, settle              The Sink gets it, and the Outcome removes or requeues it.
//	mailbox                       Any of those steps, when it crosses loops
//	pool, ref, stored             Where its bytes lie, who holds them, and their form
//	series                        A shorter path for a run of QoS 0 messages
//
// A subscription's life:
//
//	registry, lifecycle           Finding, joining and leaving; making and ending
//	terms, contract, idle         Its options, where they come from, and idle expiry
//	tick, care, age               Its upkeep, and the age of its oldest message
//	rest                          Whether a loop may go without ticks
//	manage, inspect, peek, stats  What an administrator does and sees
//
// Options that the plain path tests for, and otherwise never meets:
//
//	defaults, narrow, sieve       A message's options, and the matches that they leave
//	picky, drain                  Members that select or browse, or ask for all that there is
//	lanes, holders, all           Keyed dispatch, and copies for All
//	any, presence, stranded       Choosing one subscription for Any, and moving on from it
//	notice, casualties            Failure notices
//	retained, report, delay       Retained messages, the broker's own, and delayed ones
//
// Limits:
//
//	pause, stall, trim            A full subscription pauses publishers, evicts or discards.
//	memory, relief                The budget, and who is evicted when it is used up
//
// Durable state:
//
//	store, journal, feedevents    The Store's interfaces; what a loop writes, and hears back
//	definition, restore           A stored subscription, and a start from the store
//	feed, patrol                  Reading a queue to deliver, and to remove
//	convert, onloan               Messages that pass between a queue and memory
//
// A cluster, which a single node never enters:
//
//	cluster, remote, peer         This node's state, what nodes tell each other, and one other node
//	adverts, stub                 What this node wants, and what the others do
//	proxy, inbox, remotedrain     The lender's and the borrower's side of a group
//	keeper                        Retained messages
//	catalog, mirror, reflect      Durable subscriptions: the agreed list, telling it, following it
//	replication, draw             Their messages, in partitions
//	lease, holdback               Losing the majority, and the tickets that wait for it
//	adopt                         Taking over a single node's store
//
// # Dispatch
//
// A backlog is a ring of entries that are ready, in flight or delayed, and settle in any
// order. It starts empty, doubles, and is freed after two idle seconds. A QoS 0 message for an
// idle consumer on the same loop skips the ring, and is copied straight to the output.
//
// A consumer is one client's room: credit, unsettled bytes (at most 16 MiB) and socket space.
// A group on another loop takes that room with atomic operations, one message at a time,
// instead of being granted credit. MQTT's Receive Maximum spans all of a client's
// subscriptions, so granted credit could sit idle in one group while another waited.
//
// An atomic counter goes round a group's members. One with no room is parked, and costs
// nothing until its loop reports room. A consumer in several groups gives each first refusal
// in turn. Its unshared backlogs are merged by arrival, so publishers' order holds across
// them.
//
// While a member has a selector or is browsing, each member scans the ring from a position of
// its own.
//
// In a keyed group, and for rota_delivery=all, a message stays in the ring and takes a place
// in a member's lane. A key belongs to the member that scores highest with it (rendezvous
// hashing over client IDs), so a change of members moves only that member's keys, and nothing
// is kept for a key that has no message. The group counts each key's messages in flight, and a
// new owner waits for that to reach 0.
//
// A message for All carries the value of a counter of joins, which tells the members that were
// there when it was published from later ones, however long it lay on disk.
//
// # Durable subscriptions
//
// The backlog is a queue in the store, and the ring only caches its front. The publisher's
// loop journals a message once, with the IDs of its durable recipients. After the sync the
// store feeds it to each recipient's loop, against credit that starts at 16 messages and
// doubles up to 32,768 (8 MiB) while consumers keep up. With no consumer connected the cache
// is dropped.
//
// A persistent MQTT session takes what it is sent: one batch moves the message from the queue
// to a hold under the packet ID. An offline session therefore keeps no message in memory, and
// reads its holds back when it resumes. QoS 1 is not taken if its subscription may need it
// back: for another member, for another subscription or for a notice. QoS 2 from a durable
// group is taken even by a clean session, which is stored for that purpose, and is sent after
// the sync.
//
// A $share group that becomes durable puts its backlog in holds of its own, because newer
// messages may reach its queue first.
//
// # Notices, moves and limits
//
// A message that is owed a failure notice stays in flight until the end of the turn. Its
// notice and its removal then go into one batch of the store, which is atomic. If a
// subscription for notices is full, the message waits where it is.
//
// For a backlog on disk the store marks two kinds of message in its index: those that want a
// notice, and those for rota_delivery=any. A patrol stops a queue's feed and scans it, by mark
// where it can, to expire, move, purge or discard messages. A deleted subscription that may
// hold marked messages is first stored as ended, so its last patrol survives a crash.
//
// An Any message that moves between durable subscriptions does so in one batch. One that moves
// to a subscription in memory is kept in a hold until it is settled, since its publisher was
// told that it is on disk.
//
// A subscription's changeable terms are one immutable value that every loop may read. For a
// limit on a durable backlog, the store keeps the queue's length in a counter that publishers'
// loops check.
//
// Admission is decided on the publisher's loop, so messages already on their way may pass a
// limit. While a subscription holds publishers up, it drops QoS 0 messages from half its limit
// on, to leave them room. A client may publish to a full subscription that waits for its own
// acknowledgements, directly or through other clients. When such a subscription stops moving,
// the client may pass the limit by 2 MiB at a time, so that the cycle does not deadlock.
//
// # Across nodes
//
// To the engine a peer is one more client, handled by one loop. Each node advertises what it
// wants, as changes on a control channel; a new session begins with the whole table. A
// subscribe is answered when every peer has confirmed the version that holds its advert.
//
//   - For a peer's unshared subscriptions, the publisher's node has one stub in the trie for
//     each filter and selector. A message goes once into the peer's relay, a backlog like any
//     other, and is matched again on arrival.
//   - For a member of a group, it has a proxy in its own replica of the group. A message is
//     lent to the member, and stays in the replica until the member settles it.
//   - A keyed group is the same, but only the oldest node dispatches, so a message is
//     forwarded there first.
//
// Lending keeps a group's backlog where it was published, so the death of a member's node
// loses nothing of it. Each node lends up to the member's whole window, because credit that
// was divided could sit idle on one of them. What the member has no room for waits in its
// inbox, and goes back if it stalls.
//
// Keyed groups that are not durable have one home because a key can be kept from two members
// only by a node that sees all of its messages. The oldest node needs no election. Nodes
// advertise their keyed groups, so a home that returns from a partition is sent nothing for
// one that it lacks, and a home that is stopping advertises them as full.
//
// A full subscription is advertised, and pauses publishers on the other nodes, so a link is
// never paused for one. A message that several groups of one node want crosses once: both ends
// remember the last 4,096 such messages, up to 4 MiB.
//
// # Memory
//
// Payloads from 32 KiB are written to MQTT sockets without a further copy. The poison build
// tag overwrites released messages, and the tests run with it.
//
// The process's memory budget is shared out so that no part can lock the others in:
//
//	PART                      SHARE                     WHEN IT IS USED UP
//	Clients, sessions,        1/2                       New persistent sessions, subscriptions
//	subscriptions, group                                and retained messages are refused; from
//	members and retained                                5/8, new clients and group members too.
//	messages
//	Queued messages, their    What that leaves of 3/4,  Publishers are paused, new clients are
//	entry in each backlog,    and at least 1/8          refused, and the largest stalled
//	and unsent output                                   consumer is disconnected.
//	Unfinished and held       1/8, divided among the    Paused publishers are not read. Packets
//	input                     loops                     over 64 KiB are read one at a time on
//	                                                    each loop, and not at all while held
//	                                                    input alone fills the share.
//
// The rest is for the store's buffers and for garbage. The shares are thresholds, and what is
// already admitted may pass them: the one large packet that a loop is reading, for example, or
// the packet IDs of a session that goes offline.
//
// With state at its share, a client may still join an existing group, and clear a retained
// message or replace it with one no larger.
//
// A consumer is stalled after half a second without progress. Eviction ranks consumers across
// all loops. A consumer weighs its stalled unshared backlogs plus the output that waits for
// its socket, lent payloads included; a group is weighed by itself. Those under 1/64 of the
// messages' share are spared at first, and the size that makes a victim halves with each
// second at the budget.
//
// # Stored forms
//
// Package store defines numbers, bytes, queues, holds and objects. A field is bytes. A message
// is a blob:
//
//	PART                     LAYOUT
//	Flags                    A byte: QoS (bits 0-1), retain (2), has a deadline (3), format
//	                         (4-5: 0 MQTT, 1 AMQP), has a delivery time (6), has options (7)
//	Origin                   4 bytes: the top half of the XXH64 of the publisher's client ID,
//	                         and at least 1; 0 if there is no publisher
//	Deadline, delivery time  8 bytes each, if flagged
//	Options, if flagged      A byte: delivery (bits 0-1: 1 Any, 2 All), notify (2), is a notice
//	                         (3). For All, 8 bytes that tell which members had joined. Then the
//	                         sender's identity (a field). Bits 4 to 6 announce fields that only
//	                         a cluster uses.
//	Topic, properties        Fields. Properties are MQTT 5's, or an AMQP header and annotations.
//	Payload                  The rest
//
// A message has no count of its deliveries.
//
// A subscription is a queue, with this definition:
//
//	PART                            LAYOUT
//	Flags                           A number: shared (bit 0), kept without members (1),
//	                                exclusive (2), no-local (3), administrative (4), the
//	                                selector is the policy's (5), ended and awaiting its notices
//	                                (6)
//	Owner, name, filter, selector,  Fields
//	user (of a JMS client ID),
//	policy name
//	Idle since                      A signed number
//	QoS filter                      A byte: 0 none, 1 only QoS 0, 2 above QoS 0
//	Terms                           Its own, then its policy's
//
// Terms are idle expiry in seconds, most deliveries and most messages (signed numbers; -1 is
// no limit), then a byte each for overflow (1 reject new, 2 discard old), dispatch (1
// round-robin, 2 by-topic, 3 by-client, 4 by-key) and the highest QoS plus one. In each, 0 is
// unset.
//
//	THING                     STORED AS                 LAYOUT
//	Any message passed from   hold of an event loop's   A start routes it anew.
//	a durable subscription    ID, slot with bit 31 set
//	to one in memory
//	Backlog from before a     holds of its queue's ID   Slots count up in the backlog's order.
//	group became durable
//	Retained message          object r + topic          The publisher's client ID (a field),
//	                                                    then the message.
package engine
