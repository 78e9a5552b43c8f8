package trie

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
)

// levelKey identifies the text of one level. Up to seven bytes are packed into
// it, under their count in the top byte, so equal keys mean equal levels. A
// longer level's key is a hash with the top bit set, and its text must be
// compared too.
type levelKey uint64

const (
	wordSize = 8

	hashedKey levelKey = 1 << 63

	// Keys that no level has, for steps of a path that are not literal.
	anyLevelKey levelKey = wordSize << 56       // "+"
	endKey      levelKey = (wordSize + 1) << 56 // the end of a filter without "#"

	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// levelSeed is random so that clients cannot choose levels that collide.
var levelSeed = maphash.MakeSeed()

func (k levelKey) isHashed() bool { return k&hashedKey != 0 }

// readLevel returns the key of the level that starts at topic[start], and the
// index of the separator after it, or len(topic).
func readLevel(topic []byte, start int) (key levelKey, end int) {
	var word uint64 // the next eight bytes, padded with zeros
	rest := topic[start:]
	switch {
	case len(rest) >= wordSize:
		word = binary.LittleEndian.Uint64(rest)
	case len(topic) >= wordSize:
		word = binary.LittleEndian.Uint64(topic[len(topic)-wordSize:]) >> (8 * uint(wordSize-len(rest)))
	default:
		for i, c := range rest {
			word |= uint64(c) << (8 * uint(i))
		}
	}
	size := min(firstByte(findBytes(word, '/')), len(rest))
	if size < wordSize {
		return levelKey(word&(1<<(8*uint(size)&63)-1) | uint64(size)<<56), start + size
	}
	if size = bytes.IndexByte(rest, '/'); size < 0 {
		size = len(rest)
	}
	return levelKey(maphash.Bytes(levelSeed, rest[:size])) | hashedKey, start + size
}

// findBytes sets the high bit of each byte of word that equals c. The lowest
// mark is exact; above it, a byte equal to c^1 may be marked too.
func findBytes(word uint64, c byte) (marks uint64) {
	x := word ^ lowBits*uint64(c)
	return (x - lowBits) &^ x & highBits
}

// firstByte returns the index of the lowest marked byte, or 8.
func firstByte(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

// pathHash stands for a path from the root, whether or not its node exists. It
// places the path's last edge in its table, and picks its stamp.
type pathHash uint64

func (p pathHash) child(key levelKey) pathHash {
	high, low := bits.Mul64(uint64(p)^uint64(key), 0x9e3779b97f4a7c15)
	return pathHash(high ^ low)
}

// tag is the byte that stands for the path in an edge group. Its high bit tells
// it from a free slot.
func (p pathHash) tag() byte { return byte(p>>32) | 0x80 }

func (p pathHash) stamp() stampID { return stampID(p >> (64 - stampBits)) }
