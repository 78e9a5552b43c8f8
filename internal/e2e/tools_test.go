package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// toolCommand points "rota pub", "mosquitto_sub" or the like at a broker.
func toolCommand(t *testing.T, b *rig.Broker, tool string, args ...string) *exec.Cmd {
	t.Helper()
	host, port, _ := net.SplitHostPort(b.Addr)
	args = slices.Concat([]string{"-h", host, "-p", port}, args)
	if command, ok := strings.CutPrefix(tool, "rota "); ok {
		return rig.Command(t, rig.Binary(t), append([]string{command}, args...)...)
	}
	needTool(t, tool, "mosquitto-clients")
	cmd := rig.Command(t, tool, args...)
	cmd.Env = append(cmd.Env, "XDG_CONFIG_HOME="+t.TempDir()) // not the user's own defaults
	return cmd
}

func needTool(t *testing.T, tool, debianPackage string) {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("%s is not installed (Debian has it in %s)", tool, debianPackage)
	}
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := rig.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: %+v", cmd.Args, result)
	}
	return result.Stdout
}

func TestCommandLineClients(t *testing.T) {
	t.Parallel()
	for _, family := range []string{"rota ", "mosquitto_"} {
		for _, version := range []string{"31", "311", "5"} {
			t.Run(family+version, func(t *testing.T) {
				t.Parallel()
				b := rig.Start(t)
				command := func(verb, args string) *exec.Cmd {
					return toolCommand(t, b, family+verb, append([]string{"-V", version}, strings.Fields(args)...)...)
				}
				var live rig.Buffer
				sub := command("sub", "-t $share/g/live/+ -q 2 -C 3 -F %t,%q,%p")
				sub.Stdout, sub.Stderr = &live, &live
				if err := sub.Start(); err != nil {
					t.Fatal(err)
				}
				b.WaitMetric(1, "rota_subscriptions")
				const want = "live/0,0,hello\nlive/1,1,hello\nlive/2,2,hello\n"
				for qos := range 3 {
					outputOf(t, command("pub", fmt.Sprintf("-t live/%d -q %[1]d -m hello", qos)))
					b.WaitMetric(qos+1, "rota_messages_delivered_total")
				}
				if err := sub.Wait(); err != nil || live.String() != want {
					t.Errorf("sub printed %q (error: %v), want %q", &live, err, want)
				}

				outputOf(t, command("pub", "-t kept -q 1 -r -m value"))
				wantEqual(t, "the retained message", outputOf(t, command("sub", "-t kept -C 1 -F %r,%p")), "1,value\n")

				outputOf(t, command("sub", "-t lines -q 1 -c -i worker -E"))
				pub := command("pub", "-t lines -q 1 -l")
				pub.Stdin = strings.NewReader("a\nb\nc\n")
				outputOf(t, pub)
				wantEqual(t, "the backlog", outputOf(t, command("sub", "-t lines -q 1 -c -i worker -C 3 -v")), "lines a\nlines b\nlines c\n")

				if version == "5" {
					outputOf(t, command("pub", "-t props -q 1 -r -m x -D publish user-property k v -D publish content-type text/plain"))
					wantEqual(t, "the properties", outputOf(t, command("sub", "-t props -C 1 -F %P,%C")), "k:v,text/plain\n")
				}
			})
		}
	}
}

func TestPubAndSubReportRefusals(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-topic-depth", "2")
	wantFailure(t, rig.Run(t, toolCommand(t, b, "rota pub", "-t", "$share/g", "-q", "1", "-m", "x")), "$share/")
	wantFailure(t, rig.Run(t, toolCommand(t, b, "rota pub", "-t", "a/b/c", "-m", "x")), "levels")
	wantFailure(t, rig.Run(t, toolCommand(t, b, "rota sub", "-t", "a/b/c")), "levels")
}
