// Package store keeps durable state: queues of messages, holds and objects. It
// knows no protocol. The state is a deterministic machine fed by batches from a
// checksummed log.
//
// Event loops write through a Journal each. The store's goroutine logs, syncs
// and applies their batches, and feeds the queues that are caught up. A reader
// goroutine fetches what the others need from disk, and a collector goroutine
// writes checkpoints and compacts.
//
// A replicated store is the storage of one member of a Raft group instead. Its
// batches are entries, built with Proposal, which the caller passes to Save and Apply.
//
// # Format, version 1
//
// Any new flag, record, checkpoint entry or kind of frame raises [FormatVersion], in the
// layouts of the packages engine and mqtt too. A broker does not check every unused bit, and
// takes a record or entry that it does not know for damage.
//
// Fixed-size integers are little-endian. A number is an unsigned LEB128 varint, a signed
// number is zigzag-coded, and bytes are a number and then that many bytes. Checksums are XXH64
// with seed 0. Times are Unix milliseconds.
//
// The state is:
//
//   - queues: a definition, and the IDs of the unacknowledged messages, with their deadlines
//     and marks;
//   - holds: for an owner and a slot, a 64-bit note and perhaps a message;
//   - objects: a key and a value.
//
// Messages, values and index pages are blobs. The top byte of a blob's ID is its partition,
// and the rest counts up from 1 in log order. Nothing refers to a blob by its place, so
// compaction can move it. Every store has partition 0, and 255 for its index pages, which each
// replica makes for itself. A cluster tells its partitions apart by their folders.
//
// # Files
//
//	NAME             KIND  CONTENTS
//	checkpoint       1     The state at one place in the log, and the list of files before that
//	                       place
//	0000000001.log   2     A preallocated segment: frames, and a seal once it is closed
//	0000000001.pack  3     The live blobs of neighbouring files, and a seal
//	reserve                Space only
//	cluster/               A cluster node's identity, metadata and replicas; see package cluster
//
// A start removes checkpoint.tmp, segment.tmp, and the older segments and packs that the
// checkpoint does not list. The next segment is durable before the seal that leads to it, and
// that seal before any frame in the next segment.
//
// Every file begins with this header, which keeps its layout in all versions.
//
//	OFFSET  SIZE  FIELD
//	0       8     ROTASTOR
//	8       4     Format version
//	12      4     File kind
//	16      8     Store ID, random
//	24      8     File number, or the checkpoint's generation
//	32      8     Length of the file, or of one copy of the checkpoint
//	40      16    Zero
//	56      8     Checksum of the above
//
// # Frames
//
// Frames follow each other without padding. A body is records, then a 4-byte size for each
// blob, then the blobs.
//
//	OFFSET  SIZE  FIELD
//	0       2     F5 52
//	2       1     Frame kind
//	3       1     Partition
//	4       4     Number of blobs
//	8       8     Term
//	16      8     Index; in a pack, the last blob's ID; in a vote, the Raft ID voted for or 0
//	24      8     The partition's commit index
//	32      8     Time
//	40      8     Offset up to which this file was synced
//	48      8     First blob's ID
//	56      8     Length of the records
//	64      8     Length of the body, as stored
//	72      8     Checksum of the body, as stored
//	80      4     Low half of the previous frame's header checksum; 0 in a file's first
//	84      4     Random for each run of the broker
//	88      8     Checksum of the above, then the store ID, file kind, file number and this
//	              frame's offset (8 bytes each)
//
//	KIND  FRAME                     IN PLACE OF RECORDS
//	1     Batch
//	2     Index pages               nothing
//	3     Witness of a sync, and    nothing
//	      in a replica of the
//	      commit index
//	4     Seal                      The file's index: a first ID and an offset (8 bytes each)
//	                                for some frames, in ID order. A blob's frame starts less
//	                                than 32 KiB after the last entry at or before its ID.
//	5     Pack                      For each blob, a number: its ID minus the one before,
//	                                starting from the first ID
//	6     Pack, the whole body      the same
//	      compressed with zstd
//	7     Entry, a replica's batch  A header and then records; nothing in a leader's first entry
//	8, 9  Entry that changes the    etcd Raft's ConfChange or ConfChangeV2, as a protocol buffer
//	      membership
//	10    Term, vote and commit     nothing
//	      index
//
// A batch or entry is atomic. It is applied once a commit index reaches its index, and it
// supersedes the earlier ones from its index on, with their IDs. On a single node each batch
// commits itself. Applying reads no clock. Moving a message from a queue to a hold is atomic
// only within one batch, so a hold belongs to its message's partition.
//
// # Records
//
// A record is one byte and its fields, all numbers unless marked. Those marked + take the
// batch's next blob and its ID.
//
//	BYTE  RECORD                    FIELDS
//	1     Create a queue, or        queue, definition (bytes)
//	      change its definition
//	2     Delete a queue            queue
//	3     Append +                  deadline (0 for none), marks, count, that many queues
//	4     Append +                  none: as in the batch's last record 3
//	5     Acknowledge               queue, ID minus that of the batch's last record 5 (signed;
//	                                from 0)
//	6     Hold                      owner, slot, note, message ID (0 for none)
//	7     Hold +                    owner, slot, note
//	8     Release                   owner, slot
//	9     Put +                     key (bytes)
//	10    Delete an object          key (bytes)
//	11    Expire                    queue, after, through: removes the IDs in that range that
//	                                are due at the batch's time, unless marked notify
//	12    Used IDs                  the highest queue or owner ID given out
//	13    End a group               none; records 4 and 5 start afresh
//	14    Take                      queue, message ID, owner, slot, note: acknowledges and
//	                                holds, or is refused if the queue lacks the message
//	15    Fence                     node, epoch
//	16    Require a hold            1 if it must exist or 0 if it must not, owner, slot
//	17    Require an object         the same, key (bytes)
//	18    Require a message         queue, message ID
//
// Records 13 to 18 occur only in replicas, where an Append also creates its queues. A Require
// that is not met is refused, and the rest of its group is skipped.
//
// # Entries
//
// An entry's data in Raft is its frame's body, byte for byte. It begins with this header.
//
//	OFFSET  SIZE  FIELD
//	0       4     Length of the header and records
//	4       4     Number of blobs
//	8       8     Proposing node; 0 for expiry, which is always applied
//	16      8     Epoch of the node's lease
//	24      8     Number, from 1 in each epoch
//	32      8     The proposer's time, which is the batch's
//
// Only a node's next number is applied, or number 1 of a newer epoch, so an entry can safely
// be sent again. A duplicate, a gap, an older epoch and one that is at or below the node's
// fence change nothing. Their blobs use up IDs all the same, as skipped records' do.
//
// # Checkpoint file
//
// The file is a header, entries and a checksum of both, and then a second copy of all three
// for repair. An entry is one byte and its fields. Entries 4 to 10 belong to the partition
// before them.
//
//	BYTE  ENTRY              FIELDS
//	1     Log                segment and offset at which replay starts, next pack number, next
//	                         page ID
//	2     File, in ID order  kind, number, size, seal offset, seal time, blobs, blob bytes,
//	                         compressed (0 or 1), count, and that many of: partition, first ID,
//	                         ID after the last
//	3     Partition          partition, term, index, next ID, highest used ID
//	4     Queue              queue, definition (bytes), count, that many pages
//	5     Hold               owner, slot, note, message ID
//	6     Object             value's ID, key (bytes)
//	7     Times              count, and that many of: first ID and time (signed), each minus the
//	                         one before (from 0)
//	8     Members            auto-leave (0 or 1), the last change's context (bytes), and a count
//	                         and that many Raft IDs for each of: voters, learners, outgoing
//	                         voters, next learners
//	9     Proposer           node, epoch, last number, last number with a refusal, highest
//	                         fenced epoch
//	10    Replica            Raft ID, term, vote; segment and offset to which the log is synced;
//	                         index and term before the oldest entry that is kept, and that
//	                         entry's segment and offset
//
// Only a replica has entries 8 to 10, straight after entry 3. Its checkpoint is the applied
// state, and its replay starts at the first unapplied entry.
//
// A page is a stretch of a queue's IDs:
//
//  1. Flags: some may have no deadline or be marked notify (bit 0), and the marks that they
//     have (1-2).
//  2. First ID, last minus first, and count.
//  3. Soonest deadline and latest minus soonest, of those not marked notify; then the soonest
//     of the others. 0 is none.
//  4. The low 56 bits of the ID of the blob with its words. If that is 0, the words follow as
//     bytes.
//
// A word is up to 64 neighbouring IDs with one deadline. It starts with a number: its base ID
// minus the previous word's (or the page's first ID), shifted left by three. The low bits say
// what follows:
//
//	BIT  FOLLOWS                   OTHERWISE
//	0    A number with a bit for   The word is the base alone.
//	     each ID from the base
//	1    A signed number that      The deadline is the previous word's.
//	     changes the deadline,
//	     which starts at 0
//	2    Two numbers, with the     None is marked.
//	     bits of the IDs marked
//	     notify and movable
//
// Times say when the IDs from each first ID on were stored. A batch with blobs adds one if its
// time is a second or more from the last. Neighbours are then merged, under the earlier time,
// where together they span at most 1/32 of their age.
//
// # Snapshot stream
//
// A snapshot is one zstd stream:
//
//  1. ROTASNAP, and then as numbers the format version, index, term, next page ID, and a bound
//     on the blobs' bytes.
//  2. Checkpoint entries 3 to 9 (bytes).
//  3. For each live blob, its ID and its contents (bytes). IDs rise within partition 0 and
//     within 255.
//  4. The number 0.
//
// # Keys of objects
//
//	KEY                      VALUE
//	r + topic                A retained message; see package engine
//	s + ID, u + ID + filter  A session and its subscriptions; see package mqtt
//	c + kind + / + name      A policy or administrative subscription, as JSON: Order (of
//	                         creation through the API, or 0 for a subscription from the file)
//	                         and Fields. A cluster keeps it in its catalog, and may add Nodes
//	                         (whose files declare it), and Leaving and DiscardSharers (deleted,
//	                         and yet to be retracted).
//	!                        Any value: the mark of a repair. The first start at which no
//	                         subscription waits for a member deletes it.
//
// # Recovery
//
// Each frame records how far its file was synced, and a frame that records only that follows
// the last sync within 50 ms. A bad frame is damage if a later frame or the checkpoint says
// that it was synced, and a torn end otherwise. A crash thus loses only the end of the log, in
// whole batches. After a failed sync, the next start writes the unsynced end again instead of
// trusting the page cache.
//
// # Space
//
// A file with nothing live is dropped or reused, and one that is half dead is compacted; an
// eighth is enough while the store is full. Dropping a file takes a new checkpoint, so the
// store looks for dead files at most once a second for each MB of checkpoint. If they are
// smaller than the checkpoint, they wait until it is 10 s old for each MB. A full store waits
// for neither. Files that a backup or a snapshot has yet to read keep their space.
//
// The store is full when its limit or the disk has no more left than two segments, a
// checkpoint and one share (see below) for each event loop; and on the disk only, one large
// message: 256 MiB, or an eighth of a smaller disk.
//
// # Memory
//
// The store's buffers take up to an eighth of the memory budget. Three sixteenths of that (1
// to 12 MiB) keep recent messages for consumers that are briefly behind. The rest is cut into
// seven shares for each event loop, each from 256 KiB to 4 MiB: one for batches in transit,
// two for messages on their way to the loop, and four for idle buffers. With many loops and
// little memory, the lower bounds take more than the eighth. Idle buffers are freed 2 s after
// the last write.
//
//	WHAT                            IN MEMORY
//	Backlog                         64 bytes for each index page: 128 to 1,024 scattered
//	                                messages, or 64 times as many consecutive ones, however they
//	                                are marked
//	Scans                           the last 128 index pages that they read, and about 1 MiB of
//	                                messages at a time, for all of them
//	Subscription                    its definition, its last index page, and the pages of the
//	                                messages being delivered
//	Session                         its record and packet IDs; the messages in flight stay on
//	                                disk, and a start reads only their sizes
//	Retained message or will        all of it; a start reads them all
//	Backlog from before a group     all of it; a start reads it
//	became durable
//
// # Marks and scans
//
// Failure notices, moving a message to another subscription, purge, peek and discarding old
// messages all reach into a backlog without delivering it. They use a scan, which lists a
// queue's messages by deadline and by two marks that the index keeps:
//
//	BIT  MARK     MEANING
//	0    notify   The store never expires the message. Once it is due, the store tells the
//	              broker each second, until the broker has taken it or acknowledged it in one
//	              batch with its notice.
//	1    movable  The message may go to another subscription.
//
// Each index page has a summary in memory, so a scan reads only the pages that have a mark or
// deadline that it wants. It shares the goroutine that reads cold backlogs, and does not hold
// up commits.
//
// # Limits
//
//	WHAT                            LIMIT
//	Segment                         256 KiB after a quiet time, doubling under load to 32 MiB or
//	                                a sixteenth of the limit or disk; larger if one batch needs
//	                                it
//	Log replayed at a start         about a segment or twice the checkpoint, whichever is more,
//	                                and what arrived while a checkpoint was written
//	Message IDs                     2^56 for each partition
//	Expiry of undelivered messages  checked five times a second; in a long backlog the space may
//	                                take 30 s longer
//	Time of a backlog's oldest      early by up to a second, or 1/32 of its age if that is more
//	message
//
// # Replicas
//
// Each replica of a cluster's partition is a store in cluster/partition-N, whose log is the
// partition's Raft log. A payload is therefore written once for each replica. The replicas on
// a node divide its memory and store limit. Each sizes its segments for its part of the disk,
// and is full once the disk lacks the headroom for all of them.
//
//   - The same entries give every replica the same IDs, state and results. Applying reads no
//     clock.
//   - An entry is applied only once it is committed. Until then a new leader can supersede it,
//     and it survives a restart as a Raft entry.
//   - A new term or vote is synced before it is used, and so is a commit index that covers a
//     change of membership. Any other commit index is written with the next entry or within 50
//     ms, and a crash may set it back.
//   - Only the leader feeds queues and proposes expiry.
//   - A queue exists while it has messages or a feed. Definitions are in the metadata group.
//   - Without space, a replica acknowledges no entry until there is some. Its feeds go on.
//   - Damage stops that replica, and its node rebuilds it from the others.
//
// A replica has these limits:
//
//	WHAT                            LIMIT
//	Log kept for a follower that    256 MiB, an eighth of the replica's part of the limit or
//	is behind                       disk, or 262,144 entries; half a segment while the store is
//	                                full. A follower that needs more is sent a snapshot.
//	Entries in memory               all that are unapplied, and applied ones up to the size for
//	                                recent messages; 56 bytes for each that is only on disk
//	Entry                           under 4 GiB
//	Proposers                       one record for each node that has ever written or been
//	                                fenced
//	Times                           those of the proposers' clocks; where they differ, the
//	                                earlier one counts
//
// A snapshot is the applied state and its live blobs, without the sender's Raft ID, vote or
// unapplied entries. The sender goes on meanwhile, and the files that it drops keep their disk
// space until the transfer ends. The receiver keeps its own ID, term and vote. It switches
// over by one rename, so a crash leaves the old replica or the new one, and until then it
// needs the space for both.
//
// A repaired replica differs from the others, so it loses its Raft ID. Damage after its
// checkpoint also costs it all later entries.
//
// # Tests
//
// The crash simulation halts a fake disk at a random file operation, ROTA_SIM_CUTS times. It
// drops a random part of the unsynced sectors and name changes, and compares the recovered
// store, its feeds and its scans with a model. The replica simulation does the same to one
// replica of an imagined group, whose leaders change, supersede its tail and send it
// snapshots. ROTA_BACKLOG_MIB sizes the backlog benchmarks. The full-disk tests mount a tmpfs,
// and skip without the right to.
package store
