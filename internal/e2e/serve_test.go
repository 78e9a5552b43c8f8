package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestBadStartIsOneLineAndStatusOne(t *testing.T) {
	t.Parallel()
	running := rig.Start(t)
	file := rig.WriteFile(t, filepath.Join(t.TempDir(), "rota.toml"), "\nmemroy = \"1GiB\"\n")
	for name, test := range map[string]struct {
		flags []string
		env   string
		want  []string
	}{
		"MQTT port in use":  {flags: []string{"--mqtt", running.Addr}, want: []string{running.Addr, "in use"}},
		"admin port in use": {flags: []string{"--admin", running.Admin}, want: []string{running.Admin, "in use"}},
		"directory in use":  {flags: []string{"--data", running.Dir}, want: []string{running.Dir}},
		"data is a file":    {flags: []string{"--data", file}, want: []string{file}},
		"bad flag value":    {flags: []string{"--memory", "lots"}, want: []string{"--memory", `"lots"`}},
		"unknown flag":      {flags: []string{"--memroy", "1GiB"}, want: []string{"--memroy"}},
		"bad variable":      {env: "ROTA_LOOPS=999", want: []string{"ROTA_LOOPS", "1 to 256"}},
		"unknown key":       {flags: []string{"--config", file}, want: []string{"rota.toml:2", `"memory"`}},
		"missing file":      {flags: []string{"--config", file + ".gone"}, want: []string{"rota.toml.gone"}},
	} {
		t.Run(name, func(t *testing.T) {
			args := append(serveArgsFor(t.TempDir()), test.flags...)
			cmd := rig.Command(t, rig.Binary(t), args...)
			if test.env != "" {
				cmd.Env = append(cmd.Env, test.env)
			}
			wantFailure(t, rig.Run(t, cmd), test.want...)
		})
	}
	running.Connect(rig.Persistent(rig.V5, "c")).Quiet()
}

func wantFailure(t *testing.T, result rig.Result, parts ...string) {
	t.Helper()
	if result.Status != 1 || result.Stdout != "" || !strings.HasPrefix(result.Stderr, "rota: ") || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("want one line and status 1, got %+v", result)
	}
	for _, part := range parts {
		if !strings.Contains(result.Stderr, part) {
			t.Errorf("%q lacks %q", result.Stderr, part)
		}
	}
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	t.Parallel()
	file := rig.WriteFile(t, filepath.Join(t.TempDir(), "rota.toml"), "\ufeffreceive_maximum = 1\r\nmax_topic_aliases = 1\r\nmax_packet_size = \"1KiB\"\r\nlog_format = \"json\"\r\n")
	b := rig.StartWith(t, rig.Options{
		Flags: []string{"--receive-maximum", "3"},
		Env:   []string{"ROTA_CONFIG=" + file, "ROTA_RECEIVE_MAXIMUM=2", "ROTA_MAX_TOPIC_ALIASES=2"},
	})
	props := b.Raw("c").Connack.Props
	wantEqual(t, "the flag's setting", valueOf(props.ReceiveMaximum), 3)
	wantEqual(t, "the variable's setting", valueOf(props.TopicAliasMaximum), 2)
	wantEqual(t, "the file's setting", valueOf(props.MaximumPacketSize), 1024)
	b.Stop()
	for _, line := range b.LogLines() {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestAdminRoutes(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	for path, want := range map[string]string{
		"/healthz": "", "/readyz": "", "/metrics": "go_goroutines", "/debug/pprof/": "heap",
		"/debug/pprof/goroutine?debug=1": "netpoll", "/debug/pprof/mutex?debug=1": "sampling period=100",
	} {
		if status, body := b.Get(path); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s answered %d %.200q, want %q", path, status, body, want)
		}
	}
	status, _ := b.Get("/nothing")
	wantEqual(t, "the status of an unknown path", status, http.StatusNotFound)

	for path, want := range map[string]int{"/healthz": http.StatusOK, "/metrics": http.StatusForbidden, "/debug/pprof/": http.StatusForbidden} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+b.Admin+path, nil)
		request.Host, request.Close = "rebound.invalid", true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		wantEqual(t, "the status of "+path+" under another Host", response.StatusCode, want)
	}
}

func TestMetricsFollowTheTraffic(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	publisher, one, two := b.Raw("publisher"), b.Raw("one"), b.Raw("two")
	one.Subscribe("t", 0)
	one.Subscribe("$share/g/t", 0)
	two.Subscribe("$share/g/t", 0)
	publisher.Publish(rig.Message("t", 0, ""), retainedMessage("t", 1, "x"), rig.Message("t", 2, ""))
	for name, want := range map[string]int{
		"loops": 4, "connections": 3, "clients": 3, "sessions": 3, "subscriptions": 2, "retained_messages": 1,
		"messages_published_total": 3, "messages_delivered_total": 6, "messages_queued": 0,
	} {
		b.WaitMetric(want, "rota_"+name)
	}
	publisher.Publish(retainedMessage("t", 1, ""))
	for _, c := range []*rig.Raw{publisher, one, two} {
		c.Drop()
	}
	for _, name := range []string{"connections", "clients", "sessions", "subscriptions", "memory_state_bytes", "memory_message_bytes"} {
		b.WaitMetric(0, "rota_"+name)
	}
}

func TestSigtermDeliversWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		idle, old := b.Paho5("idle"), b.Paho3(rig.V311, "old")
		consumer := b.Connect(withWindow(rig.Connect{ID: "consumer"}, 1))
		consumer.Subscribe("t", 1)
		b.Raw("publisher").Publish(numberedOn("t", 1, 0).span(0, 50)...)
		b.Dial(rig.V5) // one that never says CONNECT holds nothing up

		b.Signal(syscall.SIGTERM)
		b.WaitLog("msg=stopping")
		ready, _ := b.Get("/readyz")
		healthy, _ := b.Get("/healthz")
		wantEqual(t, "/readyz", ready, http.StatusServiceUnavailable)
		wantEqual(t, "/healthz", healthy, http.StatusOK)

		takeNumbers(t, consumer, 0, 50)
		consumer.ExpectClose(codeShuttingDown)
		wantEqual(t, "the reason", rig.Receive(t, "DISCONNECT", idle.Disconnects).ReasonCode, codeShuttingDown)
		_ = rig.Receive(t, "the loss of the connection", old.Lost)
		wantEqual(t, "the exit status", b.Wait(), 0)
	}, "--shutdown-timeout", "1h", "--connect-timeout", "1h")
}

func TestStalledClientsDoNotHoldShutdownUp(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--shutdown-timeout", "1s")
	b.Raw("never reads").Subscribe("t", 0)
	b.Raw("never acknowledges").Subscribe("t", 1)
	startPump(b.Raw("publisher"), numberedOn("t", 1, 100_000), 200, 10).finish(t)
	b.Stop()
	// Acknowledged messages were lost, and the last scrape is over.
	b.WaitLog("backlog", "never acknowledges")
}

func TestSecondSignalEndsAtOnce(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--shutdown-timeout", "1h")
	c := b.Raw("c")
	c.Subscribe("t", 1)
	c.Publish(rig.Message("t", 1, "never acknowledged"))
	c.Expect(packets.PUBLISH)
	b.Signal(syscall.SIGINT)
	b.WaitLog("msg=stopping")
	c.Quiet()
	b.Signal(syscall.SIGTERM)
	if b.Wait() == 0 {
		t.Error("the exit looks graceful")
	}
}

func TestConfigCheckReadsWhatTheFileNames(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "rota.toml")
	runPasswd(t, "pw", "add", filepath.Join(dir, "users"), "ann")
	for file, want := range map[string]struct {
		code int
		text string
	}{
		"password_file = 'users'":                 {0, "rota.toml is valid"},
		"password_file = 'users'\nmqtt = ':1883'": {0, "warning: :1883 has no TLS"},
		"\nmemroy = 1":                            {1, `rota.toml:2: unknown key "memroy"`},
		"password_file = 'absent'":                {1, "password_file: open " + filepath.Join(dir, "absent")},
		"admin_password_file = 'rota.toml'":       {1, "rota.toml:1: want USER:HASH"},
		"jwt_key_file = 'users'":                  {1, "public signing keys"},

		"admin_tls_cert = 'users'\nadmin_tls_key = 'users'":                                         {1, "admin_tls_cert"},
		"[[listener]]\nprotocol = 'mqtt'\naddress = '[::1]:1'\ntls_cert = 'users'\ntls_key = 'key'": {1, filepath.Join(dir, "users")},
	} {
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := rig.Rota(t, "config", "check", path, "--loops", "2"); got.Status != want.code || !strings.Contains(got.Stdout+got.Stderr, want.text) {
			t.Errorf("%q: got %+v", file, got)
		}
	}
}
