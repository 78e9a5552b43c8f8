// Package shard is the engine's store in a cluster: it spreads the journals'
// records over the partitions, and serves those that this node leads.
//
// Each loop has a Journal, which sorts records by partition, divides the credit
// of feeds, and merges what comes back. One goroutine, the router, does the
// rest. For each partition it has a stream, which numbers this node's entries
// and keeps them until they are answered. For each that the node leads it has a
// leader, with a guest for every node's stream, its own included.
//
// A stream and its guest talk through a pipe: ordered bytes, in posts. A lost
// post or a change of leader ends the pipe. On the next one the stream sends its
// unanswered entries again, and the journals say again what they are reading.
//
// # Limits
//
//	unanswered records of a journal     its part of Options.Memory, then Busy
//	bytes on their way in pipes         2 MiB to each node, or 32 KiB for each partition
//	fed beyond a queue's credit         about three times the credit, and one message from each partition
//	a lost post is noticed              with the next, or within 250 ms
//	silence that ends a pipe            2 s; 5 s at the leader
//	a scan's place is remembered        for a minute, and for 32 scans of a queue; then it starts again
//	IDs                                 2^34 in each of 2^21 epochs
//
// Feed.Deleted and Feed.Expired leave out the counts that were lost with a pipe.
// A ticket of a loop with feeds waits for their leaders too, at most until a pipe ends.
package shard
