package main

import (
	"context"
	"strings"
	"testing"
)

func TestNotifyIsUnsetUntilGiven(t *testing.T) {
	unset, on, off := mustParse(t, "pub").Pub.Notify, mustParse(t, "pub --notify").Pub.Notify, mustParse(t, "pub --no-notify").Pub.Notify
	if unset != nil || on == nil || !*on || off == nil || *off {
		t.Errorf("got %v, %v and %v", unset, on, off)
	}
}

func TestMistakesInRotaOptionsAreRefused(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // should a check go missing, its command must not dial
	for line, want := range map[string]string{
		"pub -t a -n --delivery some":       `--delivery: want any or all, not "some"`,
		"pub -t a -n --notify -V 311":       "--notify needs MQTT 5",
		"sub --glob é[a":                    "--glob: malformed glob at character 2",
		"sub -t a -T $glob/[z-a]":           "is reversed",
		"sub -t a --durable=":               "--durable: want a name",
		"sub -t a --group a/b":              "--group: want a name",
		"sub -t a --group g --durable d":    "does not go with --durable",
		"sub -t $share/g/a --durable d":     "has a name already",
		"sub -t a --exclusive":              "--exclusive needs --durable",
		"sub -t a --group g --delete":       "--delete needs --durable",
		"sub -t a --dispatch random":        "--dispatch: want round-robin",
		"sub -t a --expiry 1h":              "--expiry",
		"sub -t a --max-deliveries -1":      "--max-deliveries",
		"sub -t a --selector \xff":          "--selector: want UTF-8",
		"sub -t a -P x --pw-file f":         "together",
		"sub -t a --user u --cafile absent": "--cafile: open absent",

		"pub -t a -n --dispatch-key k -D publish user-property rota_key j": "both set rota_key",
	} {
		if err := run(ctx, strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}
