package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func TestBadOptionsNameTheCause(t *testing.T) {
	// Should a check go missing, nothing must be dialled or loaded.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	t.Chdir(t.TempDir())
	for line, want := range map[string]string{
		"pears":                                  `no scenario "pears"`,
		"--compere":                              `did you mean "--compare"`,
		"pairs --compare --peers rabbit":         `no peer "rabbit"`,
		"--compare --addr A":                     "takes no --addr",
		"--pid 5":                                "describe the broker at --addr",
		"--nodes 2 --addr A":                     "--nodes is for a cluster",
		"--nodes 17":                             "--nodes must be from",
		"--across 50":                            "--across needs a cluster",
		"--nodes 2 --across 101":                 "across must be from 0 to 100",
		"--replicas 1":                           "--replicas needs a cluster",
		"--nodes 2 --replicas 3":                 "to the 2 nodes, not 3",
		"--addr A,A --replicas 1":                "cannot change a running",
		"--nodes 2 --variant replicas=1":         "need a persistent load",
		"--addr A,A --pid 5":                     "each of the 2 nodes",
		"--addr A,A --pid 5,5":                   "names a process twice",
		"--addr nats://A,mqtt://A":               "must speak one protocol",
		"--duration 1s --messages 1":             "not both",
		"--runs -1":                              "--runs must not be negative",
		"--duration -1s":                         "duration must be positive",
		"--qos 3":                                "QoS must be from 0 to 2, not 3",
		"--payload 1KiB,8":                       "payload must be from 16",
		"--payload 0":                            "payload must be from 16",
		"--payload 1K":                           `want sizes such as 64 or 1KiB,1MiB, not "1K"`,
		"--rate -1":                              "rate must be",
		"--rate 101%":                            "from 1% to 100%",
		"--rate NaN%":                            "from 1% to 100%",
		"idle --rate 50%":                        "without publishers takes no rate",
		"idle --churn 5":                         "without publishers takes no rate, churn",
		"--churn -1":                             "churn must be from 0",
		"--protocol amqp --variant churn=5":      "churn needs MQTT or NATS",
		"--subscribers 3 --group 2":              "do not divide into groups of 2",
		"pairs --variant dispatch=by-topic":      "dispatch needs a group",
		"shared --dispatch random":               "dispatch must be one of",
		"shared --mqtt-version 3.1.1 --keys 2":   "need MQTT 5",
		"--variant polices=5":                    `"polices" is not rota, tls`,
		"--variant policies=-1":                  "policies must be from 0",
		"--variant tls=true --variant tls=true":  "given twice",
		"--addr A --insecure":                    "need --tls",
		"--addr mqtts://A --cafile missing":      "--cafile: open",
		"--password p --username":                "--username: a value is missing",
		"--username u":                           "takes both --username",
		"--addr gopher://A":                      "is not host:port",
		"--addr mqtt://me:secret@A":              "not in --addr",
		"--protocol amqp --qos 2":                "no equivalent of QoS 2",
		"--protocol amqp --mqtt-version 3.1.1":   "no meaning over AMQP",
		"--protocol amqp --addr A":               "write --addr amqp://",
		"--protocol amqp --compare --peers nats": "choose from artemis",
		"--data missing":                         "is not a directory",
		"--chart missing/chart.svg":              "--chart: open missing/chart.svg",
		"--chart chart.png":                      "must end in .svg",
		"--chart chart.svg --data missing":       "is not a directory",
	} {
		line = strings.ReplaceAll(line, "A", "127.0.0.1:0")
		if err := run(ctx, line, nil, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestHelpRunsNothing(t *testing.T) {
	var stdout, stderr strings.Builder
	if err := run(t.Context(), "pears --help", nil, &stdout, &stderr); err != nil || stderr.Len() > 0 || !strings.Contains(stdout.String(), "--churn") {
		t.Errorf("%v, with %q and %q", err, &stdout, &stderr)
	}
}

func mustChoose(t *testing.T, line string) []trial {
	t.Helper()
	opts, err := parseOptions(strings.Fields(line), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	trials, err := chooseTrials(opts)
	if err != nil {
		t.Fatal(err)
	}
	return trials
}

func TestDescriptorLimit(t *testing.T) {
	devices := mustChoose(t, "devices")[0]
	if err := devices.checkDescriptors(1024); err == nil || !strings.Contains(err.Error(), "ulimit -n 5108) or lower --publishers") {
		t.Errorf("got %v", err)
	}
	if err := devices.checkDescriptors(5108); err != nil {
		t.Error(err)
	}
}

func TestOverrides(t *testing.T) {
	if s := mustChoose(t, "shared --group 16 --payload 1MiB")[0].spec; s.Subscribers != 16 || s.Publishers != 64 || s.Window != 16 {
		t.Errorf("got %+v", s)
	}
}

func TestABarHoldsOnlyForItsOwnLoad(t *testing.T) {
	for line, want := range map[string]string{
		"--compare --duration 1s":              "pairs 5, fanout 5, shared 2.5, wildcard 2.5, devices 1, pingpong 0.95, idle 1, durable 1",
		"--compare --protocol amqp":            "shared 5, durable 5",
		"pairs --protocol amqp":                "pairs 0",
		"--nodes 2":                            "pairs 1, fanout 1, shared 1",
		"pairs --nodes 2 --across 50":          "pairs 0",
		"durable --nodes 3":                    "durable 3",
		"durable --nodes 3 --across 100":       "durable 0",
		"shared --group 16":                    "shared 0",
		"pairs --tls":                          "pairs 0",
		"pairs --rate 1000":                    "pairs 0",
		"pairs --churn 10000":                  "pairs 0",
		"pairs durable --payload 64,100,64KiB": "pairs 64B 5 0, pairs 100B 0 0, pairs 64KiB 0 1, durable 64B 1, durable 100B 0, durable 64KiB 1",
		"pairs --payload 1KiB --qos 1":         "pairs 0 0",
	} {
		var got []string
		for _, trial := range mustChoose(t, line) {
			text := fmt.Sprint(trial.name, " ", trial.bar)
			if trial.rankRate {
				text += fmt.Sprint(" ", trial.rateBar)
			}
			got = append(got, text)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
}
