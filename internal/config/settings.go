// Package config declares the broker's settings and reads them from flags,
// environment variables and a TOML file.
package config

import (
	"log/slog"
	"time"
)

// Settings is everything that an operator can tune.
//
// A field's tags are its only declaration. key is the TOML key, from which the
// flag and the variable are derived. min and max are inclusive, step is what the
// value must be a multiple of, and zero, if present, allows 0 and says what it means.
// A form in brackets may be empty. live marks what a reload changes.
type Settings struct {
	MQTT           string `key:"mqtt" default:"127.0.0.1:1883" form:"[ADDR]" help:"Address of the plain MQTT listener. Empty turns it off."`
	AMQP           string `key:"amqp" default:"127.0.0.1:5672" form:"[ADDR]" help:"Address of the plain AMQP 1.0 listener, for JMS. Empty turns it off."`
	Admin          string `key:"admin" default:"127.0.0.1:9089" form:"ADDR" help:"Address of the HTTP port for the console, the admin API, health, metrics and profiles."`
	AllowAnonymous bool   `key:"allow_anonymous" default:"false" live:"" help:"Let clients in without a login, beyond loopback and beside those that log in."`
	Loops          int    `key:"loops" default:"0" zero:"one per core" min:"1" max:"256" help:"Number of event loops."`

	PasswordFile   string `key:"password_file" form:"[PATH]" live:"" help:"Clients' users and passwords, as rota passwd writes them."`
	JWTKeyFile     string `key:"jwt_key_file" form:"[PATH]" live:"" help:"Public keys that sign JSON Web Tokens, as PEM or a JWK set."`
	JWTSecretFile  string `key:"jwt_secret_file" form:"[PATH]" live:"" help:"Shared secret that signs JSON Web Tokens, of at least 32 bytes."`
	JWTIssuer      string `key:"jwt_issuer" form:"[TEXT]" live:"" help:"The iss claim that a token must have."`
	JWTAudience    string `key:"jwt_audience" form:"[TEXT]" live:"" help:"The aud claim that a token must have."`
	JWTUserClaim   string `key:"jwt_user_claim" default:"sub" form:"TEXT" live:"" help:"The claim that names a token's user."`
	JWTGroupsClaim string `key:"jwt_groups_claim" default:"groups" form:"[TEXT]" live:"" help:"The claim that lists a token's groups."`

	AdminPasswordFile string   `key:"admin_password_file" form:"[PATH]" live:"" help:"Administrators' users and passwords, as rota passwd writes them. Required beyond loopback."`
	AdminTLSCert      string   `key:"admin_tls_cert" form:"[PATH]" help:"PEM certificate chain that turns the admin port into HTTPS."`
	AdminTLSKey       string   `key:"admin_tls_key" form:"[PATH]" help:"PEM private key of that certificate."`
	AdminHosts        []string `key:"admin_hosts" form:"HOSTS" live:"" help:"Further host names by which the admin port may be reached."`
	AdminOrigins      []string `key:"admin_origins" form:"ORIGINS" live:"" help:"Other origins whose web pages may use the admin port."`

	Data             string        `key:"data" default:"./rota-data" form:"PATH" help:"Directory for durable state."`
	Memory           Size          `key:"memory" default:"512MiB" min:"32MiB" help:"Memory budget of the whole process, and the soft limit of Go's collector unless GOMEMLIMIT is set."`
	Sync             SyncMode      `key:"sync" default:"always" help:"When to sync to disk: always (before each acknowledgement), or at an interval such as 100ms."`
	StoreLimit       Size          `key:"store_limit" default:"0" zero:"the whole disk" min:"1" help:"Most disk space that durable state may take."`
	CompressCold     bool          `key:"compress_cold" default:"false" help:"Compress cold segments with zstd."`
	MaxSessionExpiry time.Duration `key:"max_session_expiry" default:"0" zero:"no limit" min:"1s" max:"36500d" help:"Longest time that a session outlives its connection."`

	MaxInflight      int           `key:"max_inflight" default:"64" min:"1" max:"65535" help:"Deliveries in flight to a client that states no Receive Maximum."`
	ReceiveMaximum   int           `key:"receive_maximum" default:"1024" min:"1" max:"65535" help:"Unacknowledged publishes that an MQTT 5 client may send."`
	MaxPacketSize    Size          `key:"max_packet_size" default:"16MiB" min:"64" max:"256MiB" help:"Largest MQTT packet or AMQP message that a client may send."`
	MaxTopicDepth    int           `key:"max_topic_depth" default:"64" min:"1" max:"1024" help:"Most levels in a topic or filter."`
	MaxSubscriptions int           `key:"max_subscriptions" default:"10000" min:"1" help:"Most subscriptions per client, and most filters in one SUBSCRIBE."`
	MaxConnections   int           `key:"max_connections" default:"0" zero:"what the descriptor limit allows" min:"1" help:"Most client connections."`
	MaxTopicAliases  int           `key:"max_topic_aliases" default:"64" min:"0" max:"65535" help:"Topic aliases per connection, each way."`
	MaxKeepAlive     time.Duration `key:"max_keep_alive" default:"0" zero:"no limit" min:"1s" max:"65535s" step:"1s" help:"Longest keep-alive, imposed on MQTT 5 clients as Server Keep Alive and on AMQP clients as the idle timeout."`
	ConnectTimeout   time.Duration `key:"connect_timeout" default:"10s" min:"1ms" help:"Time that a new connection has to send CONNECT, or in AMQP to finish SASL or send open."`

	MaxQueuedMessages int           `key:"max_queued_messages" default:"65536" min:"1" help:"Most messages queued per non-durable subscription."`
	MaxQueuedBytes    Size          `key:"max_queued_bytes" default:"64MiB" min:"1" help:"Most bytes queued per non-durable subscription."`
	StallTimeout      time.Duration `key:"stall_timeout" default:"10s" min:"1ms" help:"How long a consumer may hold publishers up, or a large packet keep others waiting for memory."`
	ShutdownTimeout   time.Duration `key:"shutdown_timeout" default:"5s" min:"1ms" help:"Time allowed for a graceful stop."`

	Node               string        `key:"node" form:"[NAME]" help:"This node's name, unique in its cluster."`
	Cluster            string        `key:"cluster" form:"[ADDR]" help:"Control address (TCP and UDP, usually port 9104) that makes this a node of a cluster. Messages use the next port up."`
	Join               []string      `key:"join" form:"ADDRS" help:"Control addresses of some other nodes. A DNS name stands for all its addresses, and the port defaults to this node's."`
	Discover           Discovery     `key:"discover" default:"off" help:"How to find nodes that join does not list: off or multicast."`
	Expect             int           `key:"expect" default:"0" zero:"joining a founded cluster" min:"1" max:"63" help:"Number of nodes that found the cluster."`
	Replicas           Replicas      `key:"replicas" default:"3" help:"Nodes that keep each durable message: 1 to 63, or all. A smaller cluster keeps it on every node."`
	Partitions         int           `key:"partitions" default:"6" min:"1" max:"255" help:"Number of partitions that durable messages are spread over, fixed when the cluster is founded."`
	ReplaceAfter       time.Duration `key:"replace_after" default:"5m" min:"1s" help:"How long a node may be down before others take over its replicas and its vote."`
	GroupRouting       GroupRouting  `key:"group_routing" default:"local-first" help:"How a shared subscription's messages spread over nodes: local-first, round-robin or local."`
	ClusterName        string        `key:"cluster_name" default:"rota" form:"NAME" help:"Name that all nodes of the cluster share."`
	ClusterKeyFile     string        `key:"cluster_key_file" form:"[PATH]" help:"The cluster's secret, of at least 32 bytes, unless ROTA_CLUSTER_KEY holds it."`
	Advertise          string        `key:"advertise" form:"[ADDR]" help:"Control address by which other nodes reach this one, if that is not cluster."`
	AdvertiseMessaging string        `key:"advertise_messaging" form:"[ADDR]" help:"Messaging address by which other nodes reach this one, if that is not the next port up."`

	LogLevel  slog.Level `key:"log_level" default:"info" help:"Least severe level to log: debug, info, warn or error."`
	LogFormat LogFormat  `key:"log_format" default:"text" help:"Format of log lines: text or json."`

	Tables
}

// Default returns the settings of a broker that is given none.
func Default() Settings {
	var s Settings
	for _, setting := range All() {
		setting.field(&s).Set(setting.mustParse(setting.Default))
	}
	return s
}
