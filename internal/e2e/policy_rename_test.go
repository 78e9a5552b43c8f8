package e2e

import (
	"fmt"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestSubscriptionFollowsARenamedPolicy(t *testing.T) {
	policy := func(name string, limit int) string {
		return fmt.Sprintf("[[TopicPolicy]]\nName = %q\nClientID = \"*\"\nTopic = \"*\"\nActionList = \"Publish,Subscribe\"\nMaxMessages = %d\n", name, limit)
	}
	b := rig.StartConfig(t, policy("old", 2))
	b.Raw("worker").Subscribe("t", 1)
	b.Reload(policy("new", 3))
	var reply struct {
		Subscription []struct {
			MessagingPolicy string
			MaxMessages     int
		}
	}
	b.MustAPI("GET", "/ima/v1/monitor/Subscription", "", &reply)
	if got := fmt.Sprint(reply.Subscription); got != "[{new 3}]" {
		t.Errorf("the subscription has %s", got)
	}
}
