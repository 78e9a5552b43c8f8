package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestBenchComparesVariantsOfRota(t *testing.T) {
	t.Parallel()
	variants := []string{"dispatch=by-key,policies=20", "dispatch=by-topic,idle-globs=30,tls=false", "rota=" + rig.Binary(t)}
	args := strings.Fields("bench shared --json --timeout 30s --messages 2048 --publishers 4 --runs 1 --cores 0 --tls --username u --password p")
	for _, variant := range variants {
		args = append(args, "--variant", variant)
	}
	output := outputOf(t, rig.Command(t, rig.Binary(t), args...))
	var report struct {
		Scenarios []struct {
			Load    struct{ Keys int }
			Brokers []struct {
				Name  string
				Ratio float64
				Runs  []struct{ Delivered, Reordered int }
			}
		}
	}
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		t.Fatal(err)
	}
	shared := report.Scenarios[0]
	for i, variant := range variants {
		if b := shared.Brokers[i+1]; b.Name != variant || b.Ratio <= 0 || b.Runs[0].Delivered != 2048 || b.Runs[0].Reordered != 0 || shared.Load.Keys == 0 {
			t.Errorf("%s: %s", variant, output)
		}
	}
}

func TestBenchChecksARunningBrokersCertificate(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenMQTT + listenTLS, listenAMQP + listenTLS})
	for _, u := range r.urls {
		args := []string{"bench", "shared", "--json", "--timeout", "30s", "--messages", "2048", "--publishers", "4", "--addr", u.String()}
		if result := rig.Rota(t, args...); result.Status == 0 || !strings.Contains(result.Stderr, "certificate") {
			t.Errorf("with no authority: %+v", result)
		}
		checkBench(t, outputOf(t, rig.Command(t, rig.Binary(t), append(args, "--cafile", filepath.Join(r.dir, "ca.pem"))...)))
	}
}

func TestBenchChecksTheRealBroker(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]string{
		"pairs":   "pairs --messages 8192",
		"fanout":  "fanout --messages 512",
		"shared":  "shared --messages 4096",
		"durable": "durable --messages 4096",
		"qos2":    "--publishers 4 --group 3 --qos 2 --messages 2000 --mqtt-version 3.1.1",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.Start(t)
			args := strings.Fields("bench --json --timeout 30s --addr " + b.Addr + " " + load)
			checkBench(t, outputOf(t, rig.Command(t, rig.Binary(t), args...)))
			if b.Metric("rota_messages_delivered_total") < 2000 || b.Metric(metricDropped) != 0 {
				t.Error("the broker delivered too little, or dropped messages")
			}
		})
	}
	t.Run("its own broker", func(t *testing.T) {
		t.Parallel()
		checkBench(t, outputOf(t, rig.Command(t, rig.Binary(t), strings.Fields("bench shared --json --timeout 30s --messages 2048")...)))
	})
}

func checkBench(t *testing.T, report string) {
	t.Helper()
	for _, fault := range []string{"lost", "duplicates", "reordered"} {
		if key := `"` + fault + `": `; !strings.Contains(report, key) || strings.Count(report, key) != strings.Count(report, key+"0") {
			t.Errorf("want 0 for %s:\n%s", fault, report)
		}
	}
}

func TestBenchStartsACluster(t *testing.T) {
	t.Parallel()
	checkBench(t, outputOf(t, rig.Command(t, rig.Binary(t), "bench", "shared", "--json", "--timeout", "30s",
		"--messages", "2048", "--publishers", "4", "--nodes", "2", "--cores", "0")))
}
