// Package trie matches MQTT topics against filters without locking readers.
//
// A filter's levels are separated by "/" and may be empty. "+" stands for one
// level, and a final "#" for any number, so "a/#" matches "a". A filter that
// starts with a wildcard does not match a topic that starts with "$".
//
// A filter may instead be [GlobPrefix] and a pattern for the whole topic, in which
// "*" is any run of characters, "?" one character, "[ae]", "[a-z]" and "[!a]" one
// of a class, and "\" escapes. A pattern has at most 1,024 bytes, and a class at
// most 128 characters and ranges.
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
// # Globs
//
// Patterns share a second trie, with a node for each literal byte, class and
// star. A walk reads the topic once and keeps the set of nodes that it has
// reached, so a character costs one step for each distinct start of a pattern
// that fits the topic so far. Patterns that do not fit cost nothing, and text
// that leads on from no star is skipped. At worst every node fits, as with
// "*a*a*a" on a run of "a". A deterministic automaton would make that one step,
// but can need exponential memory, and a write would void it. So a pattern of
// which more than 64 nodes could fit at once counts as malformed.
//
// A glob takes at most 256 bytes, plus 144 for each byte of its pattern; a
// literal byte or a star takes 64.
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
// Of the globs, a result keeps the stamps of those that matched. After a glob is
// inserted, the result's next use walks only the patterns that are newer than it,
// and it stays good unless one of them matches.
//
// The cache holds at most 8,192 topics, in about 1.5 MiB for pointer-sized
// values. One large enough for 131,072 topics was slower than walking to a few
// busy filters, because it falls out of the processor's cache; it won only when
// thousands of filters were busy too, at tens of megabytes per matcher. When
// the cache fills with few hits, the matcher goes around it for a while.
//
// A removed value may stay reachable from a cache or a large value set until
// that is next rebuilt, but Match does not return it. [Matcher.Trim] empties a cache.
package trie
