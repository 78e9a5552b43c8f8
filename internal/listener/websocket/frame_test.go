package websocket

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/alloctest"
)

// frame is one from a client. It has its own encoder, so that no mistake cancels out.
func frame(first byte, payload string) string {
	out, key := []byte{first}, []byte{0x37, 0xfa, 0x21, 0x3d}
	switch n := len(payload); {
	case n <= 125:
		out = append(out, 0x80|byte(n))
	case n <= 65535:
		out = append(out, 0xfe, byte(n>>8), byte(n))
	default:
		out = binary.BigEndian.AppendUint64(append(out, 0xff), uint64(n))
	}
	out = append(out, key...)
	for i := range len(payload) {
		out = append(out, payload[i]^key[i%4])
	}
	return string(out)
}

type outcome struct{ plain, replies, err, farewell string }

// decode feeds a layer step bytes at a time, as netpoll would.
func decode(t *testing.T, input string, step int) (got outcome) {
	var (
		l                    Layer
		held, all, responses []byte
	)
	for chunk := range slices.Chunk([]byte(input), step) {
		plain, rest, reply, err := l.Decode(append(held, chunk...))
		all, responses, held = append(all, plain...), append(responses, reply...), bytes.Clone(rest)
		if err != nil {
			got.err, got.farewell = err.Error(), string(l.Finish(nil)[2:4])
			break
		}
		if len(held) >= 14+controlSizeMax {
			t.Fatalf("it holds %d bytes", len(held))
		}
	}
	got.plain, got.replies = string(all), string(responses)
	return got
}

const protocolError = "\x03\xea"

var (
	long   = strings.Repeat("0123456789abc", 5100)
	frames = map[string]outcome{
		"\x82\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58":                            {plain: "Hello"}, // from the RFC
		frame(0x82, long[:126]) + frame(0x82, "") + frame(0x82, long):             {plain: long[:126] + long},
		frame(0x02, "a") + frame(0x89, "hi") + frame(0x00, "") + frame(0x80, "b"): {plain: "ab", replies: "\x8a\x02hi"},
		frame(0x8a, "unasked") + frame(0x89, "") + frame(0x89, "2"):               {replies: "\x8a\x00\x8a\x012"},
		"\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff\x00\x00\x00\x00endless":         {plain: "endless"},

		frame(0x82, "a") + frame(0x88, "\x03\xe9bye") + frame(0x82, "b"): {plain: "a", err: "EOF", farewell: "\x03\xe9"},
		frame(0x88, ""): {err: "EOF", farewell: "\x03\xe8"},

		frame(0x81, "text"):                            {err: "must be binary", farewell: "\x03\xeb"},
		frame(0x82, "a") + "\x82\x01b":                 {plain: "a", err: "not masked", farewell: protocolError},
		frame(0xc2, "deflated"):                        {err: "reserved bit", farewell: protocolError},
		frame(0x83, ""):                                {err: "unknown opcode", farewell: protocolError},
		frame(0x80, "a"):                               {err: "out of order", farewell: protocolError},
		frame(0x02, "a") + frame(0x82, "b"):            {plain: "a", err: "out of order", farewell: protocolError},
		frame(0x09, "a"):                               {err: "control frame", farewell: protocolError},
		frame(0x89, long[:126]):                        {err: "control frame", farewell: protocolError},
		frame(0x88, "\x03"):                            {err: "closing frame", farewell: protocolError},
		frame(0x88, "\x03\xed"):                        {err: "closing frame", farewell: protocolError},
		frame(0x88, "\x03\xe8\xff"):                    {err: "closing frame", farewell: protocolError},
		"\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00mask": {err: "top bit", farewell: protocolError},
	}
)

func TestFrames(t *testing.T) {
	for input, want := range frames {
		for _, step := range []int{1, 3, 21, len(input)} {
			got := decode(t, input, step)
			if want.err != "" && strings.Contains(got.err, want.err) {
				got.err = want.err
			}
			if got != want {
				t.Errorf("%.30q in steps of %d: got %.60q, want %.60q", input, step, got, want)
			}
		}
	}
}

func TestEncodingUsesTheShortestLength(t *testing.T) {
	for size, want := range map[int]string{125: "827d", 126: "827e007e", 65535: "827effff", 65536: "827f0000000000010000"} {
		out := new(Layer).Encode(nil, []byte(long[:size]))
		if head, ok := bytes.CutSuffix(out, []byte(long[:size])); !ok || fmt.Sprintf("%x", head) != want {
			t.Errorf("%d bytes: %.12x", size, out)
		}
	}
}

func TestDataAllocatesNothing(t *testing.T) {
	var l Layer
	input, out := []byte(frame(0x82, long)), make([]byte, 0, 2*len(long))
	scratch := bytes.Clone(input)
	if n := alloctest.Count(func() {
		copy(scratch, input)
		plain, _, _, _ := l.Decode(scratch)
		out = l.Encode(out[:0], plain)
	}); n != 0 || len(out) < len(long) {
		t.Errorf("%v allocations for %d bytes", n, len(out))
	}
}

func FuzzDecode(f *testing.F) {
	for input := range frames {
		f.Add(input[:min(len(input), 300)], uint8(4))
	}
	f.Fuzz(func(t *testing.T, input string, step uint8) {
		whole := decode(t, input, len(input)+1)
		if split := decode(t, input, int(step)+1); split != whole || len(whole.plain)+len(whole.replies) > len(input) {
			t.Fatalf("whole %q, split %q", whole, split)
		}
		if got := decode(t, frame(0x82, input), int(step)+1); got != (outcome{plain: input}) {
			t.Fatalf("as a payload it became %q", got)
		}
	})
}
