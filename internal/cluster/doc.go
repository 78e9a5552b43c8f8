// Package cluster makes a broker one node of several. It puts membership, the
// links, the gateways and the replicas together, and starts and stops them in order.
//
// Package engine describes how traffic that is not durable crosses nodes, and docs/cluster.md
// what users see.
//
// # Durable state
//
//	PACKAGE    JOB
//	consensus  One Raft replica with its log, and no goroutine, clock or network
//	meta       The metadata group: leases, client IDs, wills and retained messages
//	catalog    Definitions, sessions and policies, in the metadata group
//	placement  Which nodes keep each partition, likewise
//	partition  A Raft group for each, whose log is a store
//	shard      The engine's journal, spread over the partitions' leaders
//	janitor    What a dead node left half done
//	adopt      A single node's data, copied into a new cluster
//
// A message goes to the partition that its publisher's client ID hashes to. A publisher's
// order then holds wherever it connects, and its QoS 2 packet ID, its transaction's other
// sends and the message's failure notice each share an entry with it. Each replica is a whole
// store, so that it can be sent, checked or set aside as one folder. The price is a sync for
// each partition, which is why there are 6 by default.
//
// Every node has a mirror of every durable subscription, and routes to it without asking
// another. A node changes its mirror at once and tells the catalog. If another node's change
// got there first, the mirror follows the catalog and its consumers are told to reconnect;
// nodes that create the same subscription at once agree, because its queue is a hash of its
// definition.
//
//	SUBSCRIPTION                    WHO DRAWS IT FROM THE PARTITIONS
//	Shared, round-robin             Each node draws the partitions that it leads, and lends to
//	                                members anywhere.
//	Unshared or exclusive           Its consumer's node
//	Keyed, or one that discards     Its home, since that takes one view of all its messages
//	its oldest
//
// Each lease has an epoch. A node's batches carry it with a number, so one that is resent
// applies once, and a fence in the log refuses an epoch that has ended. A loop compares epochs
// before it writes any output, which also catches a process that was stopped.
//
// Two nodes can both be dispatching one message while a leader changes. Taking it therefore
// succeeds only if it is still in its queue, and a QoS 2 message or a commit waits for that
// answer. The loser's connection is closed before it has been sent anything that depends on
// it.
//
// A session lives in one node's memory, connected or not. A connect elsewhere fetches it, and
// a lapsed lease shares a node's sessions out among the rest.
//
// A retained message is also forwarded to every peer, so that no new subscriber falls between
// it and its commit; a stamp orders the two. One that was kept without a majority also
// replaces a deletion from more than a minute before.
//
// # Founding and membership
//
// The cluster is founded once, when the expected number of nodes, all stating that number,
// have found each other. No node founds one if another has reported a cluster since it
// started, or after it has set its own state aside. A second node gets no vote until there is
// a third, unless it is a founder.
//
// A node's identity is cluster/node.json, so its address and its name can change. If two
// running nodes have one name or identity, the one without peers stops, or else the younger. A
// wrong secret, name or version ends a start only if it comes from a seed address and no other
// node lets the newcomer in.
//
// A starting node serves no client until it has the subscriptions of the nodes that it can
// find, and the cluster's policies. After 5 s it logs what is missing and serves, with the
// policies in cluster/objects.json.
//
// A replica is built from a compressed copy, and votes only once it has caught up; the one
// that it replaces is then deleted. When the number of a node's replicas changes, it reopens
// them with their new parts of the store limit, which costs an election for those that it
// leads. A leader makes way if its disk has not answered for 5 s.
//
// # Limits
//
// The packages link and shard list their own.
//
//	THING                           LIMIT
//	Retained messages waiting for   8 MiB, after which publishers are paused; without a lease,
//	Raft                            more are delivered and not retained
//	Growth of the metadata's log    16 MiB, or the snapshot's size if that is more
//	before a new snapshot
//	A graceful stop, after          2 s for its last records, 2 s to hand over its partitions
//	shutdown_timeout                and 1 s to give up its lease
//	Epochs in a cluster's life      2,097,151, as IDs have 21 bits for one; a node that is
//	                                granted a later one stops
//	Remembered absent nodes         256
//	Remembered removed or replaced  1,024
//	nodes
//	Copies that leave a node at     2, each given up after 30 s without progress
//	once
//	Unapplied writes of a           64 MiB, after which publishers wait
//	partition
//	Log on its way to one replica   2 MiB
//	Raft messages waiting for one   16 MiB, after which they are dropped and sent again
//	replica
//	Memory for durable state        An eighth of --memory: three quarters for the node's
//	                                replicas, and the rest for writes that await an answer
//	Connections to the control      128, of 256 KiB each; a new one displaces the oldest
//	port
//	Unacknowledged messages to a    4 MiB, after which they wait in a backlog like a client's
//	peer
//
// # Versions
//
//	WHAT                              ITS VERSION IS
//	The folder's layout and its JSON  format in node.json, which is read before all else
//	files
//	The metadata log, with the        The last digit of the log's first 8 bytes
//	catalog and placement
//	A replica and its snapshots       store.FormatVersion, in each file and stream
//	All that nodes say to each other  link.OldestVersion to link.NewestVersion, in each hello
//
// A newer format is refused, and never taken for damage. internal/e2e/golden has a node's
// directory of each format, which every later release must open.
//
// # The metadata log
//
// Package store defines numbers, bytes and checksums.
//
// cluster/meta/log is one file: rotaraf1, a random salt of 8 bytes, and records.
//
//	OFFSET  SIZE  FIELD
//	0       8     Length of the body
//	8       8     Checksum of the body
//	16      8     Checksum of the above, XOR the salt, XOR the record's offset
//	24            Body: etcd Raft's Message as a protocol buffer, with the term, vote, commit
//	              index and new entries
//
// The first record also has the snapshot. Each is synced before the next is written, so a bad
// record is a torn end unless it is the first or a sound one follows it. A new log is written
// as log.compacted or log.restarted, and then renamed.
//
// # What a cluster stores
//
// Messages and holds are in the partitions, with the layouts of the packages engine and mqtt.
// Definitions, sessions and objects are in the catalog, which is part of the metadata log and
// of its snapshot.
//
//	ID                   BITS
//	Queue                63 is 0. 11-62 are a hash of what joiners must agree on and of the
//	                     name's generation, so that nodes agree without asking. An unshared one
//	                     has its node's epoch (42-62) and a count instead. 0-10 are the
//	                     generation's slot (the name's XXH64 mod 1,024), or 1,024 if it is
//	                     unshared, or 1,025 for a JMS queue.
//	Other owners         63 is 0. The lease's epoch (42-62), a serial (8-41) and the partition
//	                     of its client's messages, or 255 (0-7). One may equal a queue's ID.
//	Transaction's owner  63 is 1. The lease's epoch (32-62), a serial (8-31) and the partition
//	                     of its sends (0-7).
//
// A JMS transaction that acknowledges stored messages takes each into a hold, from slot 1 on,
// with the queue as its note. It commits by writing its sends and an empty hold in slot 0 in
// one entry, and releases that hold last. If its node loses the lease, the partitions' leaders
// release the others where slot 0 exists, and otherwise append them to their queues.
//
// Messages and holds that the catalog knows nothing of are removed after 15 to 25 s. They get
// the notices that they are owed, which name no subscription, and an Any message passes to
// another. Those of a JMS queue wait for it to be made again.
//
// A node's commands are its epoch and then a series of these. Names, client IDs, filters,
// keys, values, definitions and records are bytes, and the rest numbers.
//
//	NUMBER   COMMAND                   FIELDS
//	1        Create                    queue, generation, traits, name (if shared), client ID
//	                                   (if not), definition
//	2        Redefine                  queue, traits, definition
//	3        Attend                    queue, attendance
//	4, 5, 6  End, forget once ended,   queue
//	         note that it may hold
//	         Any messages
//	7        Save a session            client ID, owner, record
//	8, 11    Delete a session, move    client ID
//	         it to this node
//	9        Save a session's          client ID, filter, queue, record
//	         subscription
//	10       Delete one                client ID, filter
//	12       Change objects            the version to change, a token, count, that many of: key,
//	                                   value (empty to delete)
//	13       Seen                      the versions of the subscriptions and of the objects that
//	                                   the node has in force
//	14       Barrier                   none
//	15       Condemn                   queue: unless it exists, it becomes an ended one without
//	                                   a definition, and its slot's generation leaps so that it
//	                                   is never made
//
// Traits are: kept without sharers (bit 0), attached on one node at a time (1), dispatched by
// its home alone (2), never deleted (3), kept for a JMS consumer (4). Attendance is: has a
// sharer (bit 0), a connected one (1), one that keeps it (2), is unshared at QoS 0 (3).
//
// The catalog's snapshot is the last tenure, the two versions and the 1,024 generations, and
// then four counted lists:
//
//	LIST                FIELDS OF EACH
//	Nodes with a lease  node, epoch, the two versions seen, last token
//	Objects             key, value
//	Subscriptions       queue, traits, home, tenure, idle since, ended (0 or 1), may hold Any (0
//	                    or 1), name, client ID, definition, count, that many of: node,
//	                    attendance
//	Sessions            client ID, owner, host, tenure, record, count, that many of: filter,
//	                    queue, record
package cluster
