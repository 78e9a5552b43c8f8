package link

import (
	"bytes"
	"testing"
	"time"
)

var prose = bytes.Repeat([]byte(`sensors/hall/7 {"celsius":21.5}`), 20000)

func TestCompressorJudges(t *testing.T) {
	const ms, megabyte = time.Millisecond, 1 << 20
	for name, c := range map[string]struct {
		compressor
		want bool
	}{
		"idle":                {compressor{plain: 1000, wire: 1000, sending: ms}, false},
		"busy but fast":       {compressor{plain: 90 * megabyte, wire: 90 * megabyte, sending: 90 * ms}, false},
		"busy and slow":       {compressor{plain: megabyte, wire: megabyte, sending: 90 * ms}, true},
		"tried only just now": {compressor{plain: megabyte, wire: megabyte, sending: 90 * ms, notBefore: time.Now().Add(time.Hour)}, false},
		"relieved by packing": {compressor{on: true, plain: 4 * megabyte, wire: megabyte, sending: 20 * ms, packing: 4 * ms}, true},
		"no longer needed":    {compressor{on: true, plain: 4 * megabyte, wire: megabyte, sending: 10 * ms, packing: 4 * ms}, false},
		"incompressible":      {compressor{on: true, plain: megabyte + 1000, wire: megabyte, sending: 90 * ms}, false},
		"short of CPU":        {compressor{on: true, plain: 4 * megabyte, wire: megabyte, sending: 20 * ms, packing: 70 * ms}, false},
		"only acks were sent": {compressor{on: true, sending: 90 * ms}, false},
	} {
		if c.judge(judgeEvery, time.Now()); c.on != c.want {
			t.Errorf("%s: compression is %v", name, c.on)
		}
	}
}

func TestSlowConnectionIsCompressed(t *testing.T) {
	t.Parallel()
	ab, ba, p := joinThrough(start(t, 1, calm), start(t, 2, calm))
	p.with(func() { p.rate = 4 << 20 })
	eventually(t, "two windows were saved", func() bool {
		for !ab.Full(Data) {
			send(ab, Data, 1, prose)
		}
		for b := ba.Poll(Data); b != nil; b = ba.Poll(Data) {
			if !bytes.Equal(b.B, prose) {
				t.Fatal("a batch was changed")
			}
			ba.Done(Data, b)
		}
		received := ba.Stats().Received
		return received.Bytes-received.WireBytes > 2*Window
	})
}
