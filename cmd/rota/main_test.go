package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/client"
)

func mustParse(t *testing.T, line string) *commandLine {
	t.Helper()
	cli, _, err := parse(strings.Fields(line))
	if err != nil {
		t.Fatal(err)
	}
	return cli
}

func TestPubFlags(t *testing.T) {
	pub := mustParse(t, "pub -h ::1 -p1884 -rq 1 -t a,b -m -4\xff -x -1 -V mqttv5 "+
		"-D publish user-property k -v -D PUBLISH content-type text --repeat 2").Pub
	if pub.Host != "::1" || *pub.Port != 1884 || !pub.Retain || pub.QoS != 1 || pub.Topic != "a,b" ||
		*pub.Message != "-4\xff" || pub.SessionExpiry != "-1" || pub.Repeat != 2 {
		t.Errorf("got %+v with message %q", pub, *pub.Message)
	}
	want := client.Properties{
		{Packet: "publish", Name: "user-property", Key: "k", Value: "-v"},
		{Packet: "publish", Name: "content-type", Value: "text"},
	}
	if !slices.Equal(pub.Properties, want) {
		t.Errorf("got %+v", pub.Properties)
	}
}

func TestSubFlags(t *testing.T) {
	sub := mustParse(t, "sub -t a,b -t c/# -T x -U y -vN -C 3 -W 0.5").Sub
	if !slices.Equal(sub.Topics, []string{"a,b", "c/#"}) || len(sub.FilterOut) != 1 || len(sub.Unsubscribe) != 1 ||
		!sub.Verbose || !sub.NoNewline || sub.Count != 3 || sub.Timeout != 0.5 || sub.Version != "5" {
		t.Errorf("got %+v", sub)
	}
}

func TestMistakesAreRefusedBeforeAnythingStarts(t *testing.T) {
	// Should a check go missing, its command must neither dial nor take a well-known port.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	t.Setenv("ROTA_MQTT", "127.0.0.1:0")
	t.Setenv("ROTA_AMQP", "127.0.0.1:0")
	t.Setenv("ROTA_ADMIN", "127.0.0.1:0")
	t.Setenv("ROTA_DATA", t.TempDir())
	for line, want := range map[string]string{
		"serv":                            `did you mean "serve"`,
		"serve --loops many":              `--loops: bad value "many"`,
		"pub -m x":                        "give a topic",
		"pub -t a":                        "exactly one of",
		"pub -t a -m":                     "--message: a value is missing",
		"config check --data":             "--data: a value is missing",
		"pub -t a -n -m x":                "exactly one of",
		"pub -t a/# -n":                   "without + or #",
		"pub -t a -f absent":              "open absent",
		"pub -D publish user-property k":  "KEY VALUE",
		"sub":                             "give a filter",
		"sub -t a -F %z":                  "-F: unknown sequence",
		"sub -t a -R --retained-only":     "together",
		"sub -t a -V 311 -D connect a b":  "-D needs MQTT 5",
		"sub -t a -q 3 --quiet":           errQuiet.Error(),
		"pub -t a -l --repeat 2":          "do not go with -l",
		"pub -t a -n --repeat-delay NaN ": "--repeat-delay",
	} {
		if err := run(ctx, strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestErrorIsOnePlainLine(t *testing.T) {
	if got := errorLine(errors.Join(errors.New("a\x1b"), errors.New("b"))); got != `rota: a\x1b; b` {
		t.Errorf("got %q", got)
	}
}
