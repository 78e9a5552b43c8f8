// Package ring provides the two queues on a message's path: [SPSC], which
// carries values from one goroutine to another, and [Backlog], which holds one
// subscription's entries until they settle.
//
// # SPSC
//
// Each cursor has one writer and its own cache lines. Each side remembers the
// other's cursor and rereads it only when the ring looks full or empty, so a
// batch costs one transfer of a cursor between cores. Neither side waits: the
// caller decides what full and empty mean.
//
// # Backlog
//
// Recent entries sit in a window, a power-of-two array indexed by position, so
// first-in first-out traffic needs no search and no allocation. Entries settle
// in any order and leave holes. A full window doubles only if more than half of
// it is live; otherwise its oldest entry moves to a sorted list of stragglers.
// Memory therefore follows the live entries, not the distance from the oldest
// to the newest.
//
// The search for the oldest ready entry only moves forward. An entry that is
// ready behind it goes into a heap, because moving the search back would cross
// every entry in flight again after each requeue. Stragglers and the heap cost
// the logarithm of their own number, and nothing until they are first needed.
package ring
