// Package amqp speaks AMQP 1.0, with its JMS mapping, between netpoll and the
// engine.
//
// A connection lives on the loop that its container ID hashes to. That loop's
// hub owns it with all its sessions, links and transactions, so the path of a
// message takes no lock.
//
// # Files
//
// Package wire is the codec, and package jms the mapping of messages.
//
//	server, greet, login, rights   The hubs, the way to an open, SASL, and what a client may do
//	conn, session, attach          A connection's frames, its sessions, and new links
//	address, temporary             Where messages go
//	producer, message              A transfer from a client, and its message for the engine
//	assembly, held, spool          Transfers that are unfinished or paused, and their bytes
//	subscribe, unsubscribe         Which subscription a link stands for, and deleting one
//	consumer, deliver, settle      A link's credit, a transfer to a client, and its outcome
//	output, answer                 The way to the socket, and the dispositions that wait
//	transaction, commit            Transactions, and those that span a cluster's partitions
//	cluster, lease                 Client IDs in a cluster, and losing the majority
//
// # Conversion
//
// A message is converted once for all the recipients that a loop serves together; one that
// waited in a backlog is converted when it leaves. Between AMQP clients the bare message is
// untouched, unless a policy shortens its expiry.
//
// # Limits
//
// docs/jms.md has those that an application meets.
//
//	WHAT                            LIMIT
//	Frame                           64 KiB
//	Links of a connection           --max-subscriptions plus 10,000. Only 8 sessions and 8 links
//	                                once clients and subscriptions fill their half of the memory
//	                                budget.
//	Sends in all open transactions  Twice the limit of one, or three times for those under 64
//	                                KiB
//	Unfinished multi-frame          Twice --max-packet-size per connection. When input memory is
//	messages                        short, such connections are read one at a time, and one that
//	                                keeps others waiting for --stall-timeout is closed.
//	AMQP value                      Nested 32 deep, with 1,048,576 elements
//	Producer                        2,048 credits, and none while it is paused. Past 1 MiB of
//	                                held messages, its connection is not read.
//	Delayed messages of a durable   Any number. Past 65,536 or 16 MiB they stay on disk, the
//	subscription or queue           backlog is read again as they fall due, and the resolution
//	                                is 1 s.
//	Backlog without a consumer, or  Counts as full once messages take half of their memory
//	mostly delayed
package amqp
