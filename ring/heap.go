package ring

// positionHeap is a binary min-heap. container/heap would allocate to box each
// position.
type positionHeap []uint64

func (h *positionHeap) push(pos uint64) {
	*h = append(*h, pos)
	heap := *h
	for i := len(heap) - 1; i > 0; {
		parent := (i - 1) / 2
		if heap[parent] <= heap[i] {
			return
		}
		heap[parent], heap[i] = heap[i], heap[parent]
		i = parent
	}
}

// pop removes the smallest position, which is at index 0.
func (h *positionHeap) pop() {
	heap, last := *h, len(*h)-1
	heap[0] = heap[last]
	*h = heap[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if heap[i] <= heap[child] {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
