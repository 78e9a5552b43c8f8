// Package link connects the nodes of a cluster.
//
// # Connections
//
// Every connection is TLS 1.3. All nodes hold one Ed25519 key, derived from the
// cluster's name and secret, and each side checks that the other has it before
// it reads anything. Then each sends a hello: the versions that it speaks, who
// it is, whom it expects, and what the connection is for. The highest common
// version is used. A node that membership has not added is told so, and retries.
//
// A pair of nodes keeps two connections, one for its [Session] and one for
// posts, which travel in a session of their own. Either node may dial. The one
// with the lower ID leads: it picks one connection, and proposes on it to go on
// with its session or else to begin the next. The other answers with its choice.
// Both say how much they have received, and sending goes on from there.
//
// A stream is a further connection. It is dialed in the direction that worked
// for posts, so an opener may ask to be called back.
//
// # Frames
//
// A frame is a kind and 16 bytes, big-endian:
//
//	chunk, s2 chunk  channel, size, bytes of the batch still to come, messages
//	                 (4 bytes each), and then size bytes
//	ack              batches done with on Data, and on Control (8 bytes each)
//	end              zeros: the sender has ended the session
//
// An ack is also the heartbeat, four times a second. Control chunks go first. A
// sender keeps a batch until its ack, and begins none while a [Window] of that
// channel is on its way, so a receiver can always read on.
//
// # Limits
//
//	silence on a connection         2 s
//	pause between dials             25 ms, doubling to 1 s
//	session without a connection    15 s
//	handshakes                      128 at once, 3 s each
//	batch or post                   MaxBatch
//	received, for each channel      Window and one batch
//	to be sent, for each channel    1 GiB, if the caller ignores Full; then the session ends
//	posts to be sent                Window and one post
//	streams                         64 with each node
//	buffers of a connection         about 1.5 MiB
//
// A batch's buffer is at most four times its size. While it arrives, it is at
// most twice what has come and the present chunk, which is at most 256 KiB.
package link
