package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"
)

func awaitPosts(a, b *testNode) {
	eventually(a.t, "posts were up", func() bool { return a.Post(b.node.ID, 0, nil) && b.Post(a.node.ID, 0, nil) })
}

func TestPostsPassBulkDataInOrder(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		if a.Post(b.node.ID, 1, nil) {
			t.Error("a post to an unknown node was taken")
		}
		ab, ba, _ := joinThrough(a, b)
		awaitPosts(a, b)
		for !ab.Full(Data) {
			send(ab, Data, 1, noise)
			send(ba, Data, 1, noise)
		}
		for _, way := range [][2]*testNode{{a, b}, {b, a}} {
			from, to, got := way[0], way[1], make(chan []byte, 100)
			to.OnPost(1, func(id uint64, payload []byte) {
				if id != from.node.ID {
					t.Error("a post is from", id)
				}
				got <- payload
			})
			for i := range 100 {
				if !from.Post(to.node.ID, 1, noise[i:][:i*100]) || !from.Post(to.node.ID, 2, nil) {
					t.Fatal("a post was dropped")
				}
			}
			for i := range 100 {
				if payload := receive(t, got, "post"); !bytes.Equal(payload, noise[i:][:i*100]) {
					t.Fatalf("post %d has %d other bytes", i, len(payload))
				}
			}
		}
	})
}

func echo(_ uint64, stream net.Conn) {
	defer stream.Close()
	_, _ = io.Copy(stream, stream)
}

func TestStreamsOpenBothWaysWhenOneSideCanDial(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		joinThrough(a, b)
		awaitPosts(a, b)
		var streams []net.Conn
		for _, way := range [][2]*testNode{{a, b}, {b, a}} {
			from, to := way[0], way[1]
			if _, err := from.Open(t.Context(), to.node.ID, 1); !errors.Is(err, errNoService) {
				t.Fatal("without a handler:", err)
			}
			to.OnStream(1, echo)
			ctx, cancel := context.WithCancel(t.Context())
			stream, err := from.Open(ctx, to.node.ID, 1)
			cancel()
			if err != nil {
				t.Fatal(err)
			}
			defer stream.Close()
			go func() { _, _ = stream.Write(noise) }()
			got := make([]byte, len(noise))
			if _, err := io.ReadFull(stream, got); err != nil || !bytes.Equal(got, noise) {
				t.Fatal("the echo differs:", err)
			}
			streams = append(streams, stream)
		}
		a.Remove(b.node.ID)
		for _, stream := range streams {
			expectClosed(t, stream)
		}
		if _, err := a.Open(t.Context(), b.node.ID, 1); !errors.Is(err, errUnknownNode) {
			t.Error("after Remove:", err)
		}
	})
}

func TestStreamsAreBounded(t *testing.T) {
	t.Parallel()
	a, b := start(t, 1, calm), start(t, 2, calm)
	join(a, b)
	b.OnStream(1, echo)
	var last net.Conn
	for i := range maxStreams {
		var err error
		if last, err = a.Open(t.Context(), 2, 1); err != nil {
			t.Fatal(i, err)
		}
	}
	if _, err := a.Open(t.Context(), 2, 1); !errors.Is(err, errTooManyStreams) {
		t.Fatal("one too many:", err)
	}
	last.Close()
	eventually(t, "there was room again", func() bool {
		_, err := a.Open(t.Context(), 2, 1)
		return err == nil
	})
}

func TestOpenToASilentNodeEndsWithItsContext(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		_, _, p := joinThrough(a, b)
		awaitPosts(a, b)
		p.with(func() { p.deaf = 1 << 30 })
		for from, to := range map[*testNode]*testNode{a: b, b: a} {
			ctx, cancel := context.WithTimeout(t.Context(), firstPause)
			if _, err := from.Open(ctx, to.node.ID, 1); !errors.Is(err, context.DeadlineExceeded) {
				t.Error(err)
			}
			cancel()
		}
	})
}
