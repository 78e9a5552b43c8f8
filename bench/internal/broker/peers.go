package broker

import (
	"context"
	"fmt"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"time"
)

// Peer is another project's broker, which may or may not be installed.
type Peer struct {
	Broker
	Program string
	find    func(context.Context, Peer) (Broker, bool)
}

// Peers lists the brokers that Rota is compared with.
func Peers() []Peer {
	return []Peer{
		{Broker{Name: "flashmq", launch: flashMQ}, "flashmq", onPath("--version")},
		{Broker{Name: "mosquitto", launch: mosquitto}, "mosquitto", onPath("-h")},
		{Broker{Name: "nats", NATS: true, Clusters: true, launch: nats("2m")}, "nats-server", onPath("--version")},
		{Broker{Name: "nats-sync", NATS: true, DurableOnly: true, launch: nats("always")}, "nats-server", onPath("--version")},
		{Broker{Name: "artemis", AMQP: true, NoTLS: true, WarmUp: jvmWarmUp}, "artemis", findArtemis},
	}
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+[\w.-]*`)

// Find reports whether the peer is installed.
func (p Peer) Find(ctx context.Context) (Broker, bool) { return p.find(ctx, p) }

// onPath looks for a peer on PATH, then where packages put daemons.
func onPath(versionFlag string) func(context.Context, Peer) (Broker, bool) {
	return func(ctx context.Context, p Peer) (Broker, bool) {
		for _, dir := range []string{"", "/usr/sbin", "/usr/local/sbin"} {
			path, err := exec.LookPath(filepath.Join(dir, p.Program))
			if err != nil {
				continue
			}
			found := p.Broker
			found.Path, found.Version = path, version(ctx, path, versionFlag)
			return found, true
		}
		return Broker{}, false
	}
}

func version(ctx context.Context, path, flag string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	out, _ := exec.CommandContext(ctx, path, flag).CombinedOutput() // Mosquitto's help exits non-zero
	if found := versionPattern.Find(out); found != nil {
		return string(found)
	}
	return "unknown"
}

func flashMQ(at site) launch {
	login, secure := "allow_anonymous true", ""
	if at.Username != "" {
		login = "mosquitto_password_file " + filepath.Join(at.dir, passwordFile)
	}
	if at.Identity != nil {
		secure = fmt.Sprintf("fullchain %s\nprivkey %s", filepath.Join(at.dir, certificateFile), filepath.Join(at.dir, keyFile))
	}
	return launch{args: []string{"--config-file", filepath.Join(at.dir, configFile)}, config: fmt.Sprintf(`
thread_count %d
rlimit_nofile %d
log_level error
%s
max_qos_msg_pending_per_client 65535
max_qos_bytes_pending_per_client 1073741824
client_max_write_buffer_size 1073741824
listen {
  protocol mqtt
  inet_protocol ip4
  inet4_bind_address 127.0.0.1
  port %d
  tcp_nodelay true
  %s
}
`, at.Threads, at.Descriptors, login, at.port, secure)}
}

func mosquitto(at site) launch {
	config := fmt.Sprintf(`
listener %d 127.0.0.1
persistence false
log_dest stderr
log_type error
connection_messages false
sys_interval 0
set_tcp_nodelay true
max_inflight_messages 65535
max_queued_messages 1000000
`, at.port)
	if at.Username == "" {
		config += "allow_anonymous true\n"
	} else {
		config += "password_file " + passwordFile + "\n"
	}
	if at.Identity != nil {
		// Left to itself it picks AES-256, which is slower than what the others use.
		config += fmt.Sprintf("certfile %s\nkeyfile %s\nciphers_tls1.3 TLS_AES_128_GCM_SHA256\n", certificateFile, keyFile)
	}
	// Started by root it would change its user, and Linux would then no longer
	// end it with its parent.
	if me, err := user.Current(); err == nil && me.Uid == "0" {
		config += "user " + me.Username + "\n"
	}
	return launch{args: []string{"-c", configFile}, config: config}
}

func nats(syncInterval string) func(site) launch {
	return func(at site) launch {
		config := fmt.Sprintf(`
listen: %q
max_payload: %d
max_pending: 1GB
write_deadline: "60s"
max_connections: 2000000
`, loopback(at.port), max(at.Payload+1024, 1<<20))
		if at.Username != "" {
			config += fmt.Sprintf("authorization { user: %q, password: %q }\n", at.Username, at.Password)
		}
		if at.Identity != nil {
			config += fmt.Sprintf("tls { cert_file: %q, key_file: %q, handshake_first: true, timeout: 10 }\n", certificateFile, keyFile)
		}
		if at.Acked {
			config += fmt.Sprintf(`jetstream {
  store_dir: "data"
  sync_interval: %q
  max_buffered_msgs: 1000000
  max_buffered_size: 1GB
}
`, syncInterval)
		}
		l := launch{args: []string{"--config", configFile}, config: config}
		if at.cluster != nil {
			joinNATS(at, &l)
		}
		return l
	}
}
