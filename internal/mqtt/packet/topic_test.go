package packet

import (
	"bytes"
	"testing"
)

// The check goes by words, so every byte is tried in every place.
func TestCheckTopicSeesEveryByte(t *testing.T) {
	for size := 1; size <= 25; size++ {
		for place := range size {
			for b := range 256 {
				topic := bytes.Repeat([]byte{'a'}, size)
				topic[place] = byte(b)
				bad := b == 0 || b == '+' || b == '#' || b >= 0x80
				if err := CheckTopic(topic, 64); (err != nil) != bad {
					t.Fatalf("%q: %v", topic, err)
				}
			}
		}
	}
}
