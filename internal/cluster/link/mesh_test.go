package link

import "testing"

func TestNodesWithOneSecretConverse(t *testing.T) {
	t.Parallel()
	ab, ba := join(start(t, 1), start(t, 2))
	converse(t, ab, ba)
}
