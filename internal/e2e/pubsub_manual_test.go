package e2e

import (
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// TestPubSubManual runs the manual's commands against its configuration, and wants the output that it shows.
func TestPubSubManual(t *testing.T) {
	text, err := os.ReadFile("../../docs/subscriptions.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(strings.ReplaceAll(string(text), "\r\n", "\n"), -1) {
		blocks[block[1]] += block[2]
	}
	host, port, _ := net.SplitHostPort(configurePubSub(t, blocks["toml"]).Addr)
	const prelude = `binary=$0 host=$1 port=$2; rota() { verb=$1; shift; exec "$binary" "$verb" -h "$host" -p "$port" "$@"; }; `
	steps := strings.Split("\n"+strings.TrimSpace(blocks["console"]), "\n$ ")[1:]
	wantEqual(t, "having commands", len(steps) > 0, true)
	for _, step := range steps {
		command, want, _ := strings.Cut(step, "\n")
		got := outputOf(t, rig.Command(t, "sh", "-c", prelude+command, rig.Binary(t), host, port))
		wantEqual(t, "the output of "+command, strings.TrimSuffix(got, "\n"), want)
	}
}
