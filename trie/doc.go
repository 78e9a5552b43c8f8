// Package trie matches MQTT topics against filters without locking readers.
//
// A filter's levels are separated by "/" and may be empty. "+" stands for one
// level, and a final "#" for any number, so "a/#" matches "a". A filter that
// starts with a wildcard does not match a topic that starts with "$".
//
// # Readers and writers
//
// Writers take turns on a mutex and change nodes in place, by atomic stores.
// Copying the path to the root would instead cost a node's whole fan-out. A
// child or a value never moves within an array that a reader can see: tables
// and value sets are resized by publishing a copy, and the garbage collector
// frees the old one after its last reader. So a pair that stays in the trie is
// found exactly once, and a write costs O(depth), amortised.
//
// # Edges
//
// A level of up to seven bytes is found and packed into a word with a few
// arithmetic steps, and compared as that word. A node holds one literal child
// itself and the others in an open-addressed table, whose groups are each one
// cache line of tags and pointers. Tables are per node, so that busy nodes do
// not share memory with a large idle part of the trie. Their hashes are seeded
// at random.
//
// # The match cache
//
// A [Matcher] answers from its previous match, else from its cache, else by a
// walk. With each result the cache keeps the paths that the walk looked at,
// whether or not they existed. A write stamps the one path at which walks would
// have noticed it. A result is good while none of its paths has a newer stamp,
// so subscribing to "dev/1/#" leaves "dev/2/state" cached. The first "+" under a
// node concerns every topic that passes through that node.
//
// The cache holds at most 8,192 topics, in about 1.5 MiB for pointer-sized
// values. One large enough for 131,072 topics was slower than walking to a few
// busy filters, because it falls out of the processor's cache; it won only when
// thousands of filters were busy too, at tens of megabytes per matcher. When
// the cache fills with few hits, the matcher goes around it for a while.
//
// A removed value may stay reachable from a cache or a large value set until
// that is next rebuilt, but Match does not return it.
package trie
