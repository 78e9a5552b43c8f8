package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAdminCommandsManageSubscriptions(t *testing.T) {
	o := operate(t, "")
	o.park("c", "$share/g/a//#", "other")
	o.publish("a//x", "hello", "\xff")
	o.rota("subscriptions --help", 0, "peek", "purge")
	o.rota("subscriptions list --help", 0, "--sort")
	o.rota("status", 0, "Subscriptions 2", "Backlog 2", "Published 2")
	o.rota("subscriptions", 0, "OWNER NAME", "__SharedM /g/a//# a//# durable,shared 0 2 0", "c other other durable 0 0 0 - 0")
	o.rota("subscriptions --sort Backlog --reverse --limit 1", 0, "/g/a//#", "Showing 1 of 2")
	o.rota("subscriptions list --sort Size", 1, "Sort", "Backlog")
	const group = " __SharedM /g/a//#"
	o.rota("subscriptions peek"+group, 0, "a//x 1 5 hello", "base64:/w==")
	o.rota("subscriptions set"+group+" -o Dispatch=by-key -o MaxMessages=9 -o IdleExpiry=", 0)
	o.rota("subscriptions set"+group+" -o Dispatch", 1, "NAME=VALUE")
	o.rota("subscriptions show"+group, 0, "Dispatch by-key", "MaxMessages 9", "Backlog 2")
	var detail api.SubscriptionDetail
	amqpMust(t, json.Unmarshal([]byte(o.rota("subscriptions show --json"+group, 0)), &detail))
	o.rota("subscriptions purge "+detail.ID, 0, "purged: 2")
	o.rota("subscriptions delete"+group, 0, "deleted")
	o.rota("subscriptions delete"+group, 1, "has no subscription")
	o.Connect(rig.Persistent(rig.V5, "c"))
	o.rota("subscriptions delete c other", 1, "has a consumer")
}

func TestAdminCommandsManageClients(t *testing.T) {
	o := operate(t, "")
	c := o.Connect(rig.Persistent(rig.V5, "-c"))
	c.Subscribe("t", 1)
	o.rota("clients", 0, "CLIENT ID", "-c - mqtt "+c.Conn.LocalAddr().String()+" connected")
	o.rota("clients show -- -c", 0, "connected", "-c t t durable 1")
	o.rota("clients delete -- -c", 1, "connected")
	o.rota("clients disconnect -- -c", 0)
	o.awaitClients(0)
	o.rota("clients --only offline --json", 0, `"ClientID": "-c"`)
	o.rota("clients delete -- -c", 0)
	o.rota("clients show -- -c", 1, "no client")
	o.rota("clients --admin http://root:secret@"+o.Admin, 1, "no login in it")
	o.Stop()
	o.rota("clients", 1, "no answer", o.Admin)
}

func TestAdminCommandsKeepNamesPlain(t *testing.T) {
	o := operate(t, "")
	const name = "a\x1b[2J\t\n\u009b\u202e<b>"
	c := dialAMQP(t, o.Broker, name)
	c.receiver("t", amqpDurable(name))
	o.publish("t", name)
	for _, args := range [][]string{
		{"clients"}, {"clients", "show", name}, {"subscriptions"}, {"subscriptions", "show", name, name}, {"subscriptions", "peek", name, name},
	} {
		for flag, want := range map[string]string{"--json=false": `a\x1b[2J\t\n\u009b\u202e<b>`, "--json": `a\u001b[2J\t\n\u009b\u202e<b>`} {
			output := o.rotaAt(append(args, flag), 0, want)
			if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%q %s printed %q", args, flag, output)
			}
		}
	}
}
