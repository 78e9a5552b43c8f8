package e2e

import (
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestServesAgainAfterStopAndKill(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	for _, end := range []func(){b.Stop, b.Kill, b.Stop} {
		raw, five, three := b.Raw("raw"), b.Paho5("five"), b.Paho3(rig.V311, "three")
		raw.Subscribe("t", 2)
		five.Sub("t", 1)
		three.Sub("t", 1)
		raw.Publish(rig.Message("t", 2, "hello"))
		raw.Ack(raw.ExpectMessage("hello"))
		five.ExpectMessage("hello")
		three.ExpectMessage("hello")
		b.WaitMetric(1, "rota_messages_published_total")
		end()
		b.Restart()
	}
}
