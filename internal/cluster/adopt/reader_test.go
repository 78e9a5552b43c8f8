package adopt

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rotamq/rota/internal/store"
)

func TestEachMessageComesOnceInOrderWithItsQueues(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Open(store.Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	journal, random := s.NewJournal(func() {}), rand.New(rand.NewPCG(1, 2))
	queues := []uint64{1, 2, 3, 4, 5}
	for _, queue := range queues {
		journal.CreateQueue(queue, nil)
	}
	var want []string
	for n := range 3 * windowMessages {
		// Queue 4 is sparse, and 5 stays empty. The large ones fill a window's bytes.
		recipients := slices.DeleteFunc(slices.Clone(queues), func(queue uint64) bool { return queue == 5 || random.Uint64N(queue*queue*queue+1) > 0 })
		if len(recipients) == 0 {
			continue
		}
		data := fmt.Appendf(nil, "%08d", n)
		if n%1000 < 2 {
			data = append(data, make([]byte, windowBytes/2)...)
		}
		journal.Append(recipients, 0, 0, nil, data)
		journal.Submit()
		want = append(want, fmt.Sprint(recipients, string(data[:8]), len(data)))
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if s, err = store.Open(store.Options{Dir: dir}); err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	var got []string
	err = newReader(s).eachMessage(t.Context(), queues, func(queues []uint64, data []byte) error {
		got = append(got, fmt.Sprint(slices.Sorted(slices.Values(queues)), string(data[:8]), len(data)))
		return nil
	})
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d messages, want %d in their order; error: %v", len(got), len(want), err)
	}
}
