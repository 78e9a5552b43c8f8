package broker

import (
	"os"
	"testing"
	"time"

	"github.com/rotamq/rota/bench/internal/client"
	"github.com/rotamq/rota/bench/internal/load"
	"github.com/rotamq/rota/internal/testcert"
)

func TestPeersCarryALoad(t *testing.T) { testPeers(t, false) }

func TestPeersCarryALoadOverTLSWithALogin(t *testing.T) { testPeers(t, true) }

func testPeers(t *testing.T, secure bool) {
	for _, peer := range Peers() {
		t.Run(peer.Name, func(t *testing.T) {
			found, ok := peer.Find(t.Context())
			if !ok {
				t.Skipf("%s is not on PATH", peer.Program)
			}
			if !versionPattern.MatchString(found.Version) {
				t.Errorf("version %q", found.Version)
			}
			parent := t.TempDir()
			settings, config := Settings{Parent: parent, Threads: 1, Descriptors: 1024, Acked: true}, client.Config{Timeout: time.Minute}
			if secure {
				if found.NoTLS {
					t.Skip("it is not set up for TLS")
				}
				authority := testcert.NewAuthority("authority")
				settings.Identity, settings.Username, settings.Password = authority.Issue("broker"), "user", "pass word"
				config.TLS, config.Username, config.Password = authority.Client(nil), "user", "pass word"
			}
			nodes, err := found.Start(t.Context(), settings)
			if err != nil {
				t.Fatal(err)
			}
			defer func() {
				err := nodes.Stop()
				if left, _ := os.ReadDir(parent); err != nil || len(left) > 0 {
					t.Errorf("Stop() = %v, leaving %v", err, left)
				}
			}()
			newDriver := client.NewMQTT5
			if found.NATS {
				newDriver = client.NewNATS()
			} else if found.AMQP {
				newDriver = client.NewAMQP
			}
			if config.Addr = nodes[0].Addr; secure {
				stranger := config
				stranger.Password = "wrong"
				if _, err := newDriver(stranger).Dial(t.Context(), client.Session{ID: "stranger"}); err == nil {
					t.Error("a wrong password got in")
				}
			}
			for qos := range 2 {
				spec, err := load.Spec{
					Publishers: 4, Subscribers: 4, Group: 2, Topics: 8, IdleFilters: 10,
					QoS: qos, Persistent: qos == 1, Payload: 64, Batch: 8, Messages: 200,
				}.Resolve()
				if err != nil {
					t.Fatal(err)
				}
				driver := newDriver(config)
				got, err := load.Run(t.Context(), spec, load.Target{Drivers: []client.Driver{driver}, PIDs: []int{nodes[0].PID()}, Timeout: time.Minute})
				if err != nil || got.Delivered != 200 || got.Duplicates != 0 {
					t.Errorf("QoS %d: %+v, %v", qos, got, err)
				}
			}
		})
	}
}
