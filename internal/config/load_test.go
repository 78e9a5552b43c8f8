package config

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

type texts = map[string]string

// load runs Load with file, if there is one, saved as rota.toml.
func load(t *testing.T, file string, env, flags texts) (Settings, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	from := Sources{Flags: flags, Getenv: func(name string) string { return env[name] }}
	if file != "" {
		if err := os.WriteFile("rota.toml", []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		if env[FileVariable] == "" {
			from.File = "rota.toml"
		}
	}
	return Load(from)
}

func TestDefault(t *testing.T) {
	want := Settings{
		MQTT: "127.0.0.1:1883", AMQP: "127.0.0.1:5672", Admin: "127.0.0.1:9089", Data: "./rota-data", Memory: 512 << 20,
		MaxInflight: 64, ReceiveMaximum: 1024, MaxPacketSize: 16 << 20, MaxTopicDepth: 64, MaxSubscriptions: 10000,
		MaxTopicAliases: 64, ConnectTimeout: 10 * time.Second, MaxQueuedMessages: 65536, MaxQueuedBytes: 64 << 20,
		Discover: DiscoverOff, Replicas: 3, Partitions: 6, ReplaceAfter: 5 * time.Minute, GroupRouting: RouteLocalFirst, ClusterName: "rota",
		StallTimeout: 10 * time.Second, ShutdownTimeout: 5 * time.Second, LogLevel: slog.LevelInfo, LogFormat: LogText,
		JWTUserClaim: "sub", JWTGroupsClaim: "groups",
	}
	if got := Default(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if err := validate(want); err != nil {
		t.Error(err)
	}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	got, err := load(t, "loops = 1\nmax_inflight = 1\nmax_topic_depth = 1\ncompress_cold = true\nsync = '1s'",
		texts{
			FileVariable: "rota.toml", "ROTA_MAX_INFLIGHT": " 2\r", "ROTA_MAX_TOPIC_DEPTH": "2", "ROTA_LOOPS": "",
			"ROTA_PORT": "tcp://127.0.0.1:1883", "ROTA_MAX_SESSION_EXPIRY": "7d", "ROTA_LOG_LEVEL": "WARN",
		},
		texts{"max_topic_depth": "3", "compress_cold": "false", "mqtt": "[::1]:0", "log_format": "JSON"})
	want := Default()
	want.Loops, want.MaxInflight, want.MaxTopicDepth, want.MQTT = 1, 2, 3, "[::1]:0"
	want.Sync, want.MaxSessionExpiry = SyncMode(time.Second), 168*time.Hour
	want.LogLevel, want.LogFormat = slog.LevelWarn, LogJSON
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
	}
}

func TestErrorsNameTheSettingAndItsSource(t *testing.T) {
	for _, c := range []struct {
		file       string
		env, flags texts
		want       string
	}{
		{flags: texts{"loops": "257"}, want: `--loops: bad value "257": want 1 to 256, or 0 for one per core`},
		{flags: texts{"loops": "-1"}, want: `--loops: bad value "-1"`},
		{flags: texts{"max_inflight": "0"}, want: `--max-inflight: bad value "0": want 1 to 65535`},
		{flags: texts{"max_connections": "99999999999"}, want: "out of range"},
		{flags: texts{"max_packet_size": "257MiB"}, want: "want 64 to 256MiB"},
		{flags: texts{"max_keep_alive": "1500ms"}, want: "in steps of 1s"},
		{flags: texts{"max_session_expiry": "999999d"}, want: "want a duration"},
		{flags: texts{"connect_timeout": "10"}, want: "with a unit"},
		{flags: texts{"sync": "-1s"}, want: "want always"},
		{flags: texts{"admin": "9089"}, want: "want HOST:PORT"},
		{flags: texts{"mqtt": "localhost:65536"}, want: "want a port"},
		{flags: texts{"data": " "}, want: "--data: "},
		{flags: texts{"log_format": "a\nb"}, want: `"a\nb": want text or json`},
		{env: texts{"ROTA_MEMORY": "31MiB"}, flags: texts{"memory": "1GB"}, want: `ROTA_MEMORY: bad value "31MiB": want at least 32MiB`},
		{env: texts{"ROTA_COMPRESS_COLD": "maybe"}, want: "ROTA_COMPRESS_COLD: "},
		{env: texts{FileVariable: "absent.toml"}, want: "ROTA_CONFIG: open absent.toml"},
		{file: "# a\n\nlog_level = 'loud'", want: `rota.toml:3: log_level: bad value "loud"`},
		{file: "loops = 1.000", want: "rota.toml:1: loops: bad value"},
		{file: "\ndata = 5", want: "rota.toml:2: data: wrong kind"},
		{file: "loops = [1]", want: "rota.toml:1: loops: wrong kind"},
		{file: "loops = 1\r\nmemory = 512MiB", want: `rota.toml:2: memory: invalid TOML`},
		{file: "loops = 1\nloops = 2", want: "rota.toml:2: loops: invalid TOML"},
		{file: "\nmax-inflight = 1", want: `rota.toml:2: unknown key "max-inflight"; did you mean "max_inflight"?`},
		{file: "memroy = 1", want: `did you mean "memory"?`},
		{file: "log.level = 'info'", want: `did you mean "log_level"?`},
		{file: "zebra = 1", want: "--help lists the settings"},
		{file: "[server]\nloops = 1", want: `rota.toml:1: unknown key "server"; settings go at the top`},
		{file: "l\x00o\x00", want: "save it as UTF-8"},
		{file: strings.Repeat("#", 16<<20+1), want: "larger than 16MiB"},
		{file: "\nmqtt = ':1883'", want: `rota.toml:2: mqtt: ":1883" is not a loopback address`},
		{flags: texts{"mqtt": "0.0.0.0:0"}, want: "pass --allow-anonymous"},
		{flags: texts{"amqp": ":5672"}, want: `--amqp: ":5672" is not a loopback address`},
		{flags: texts{"amqp": "5672"}, want: "want HOST:PORT"},
	} {
		_, err := load(t, c.file, c.env, c.flags)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %s", err, c.want)
		}
	}
}

func TestAllowAnonymousOpensOtherAddresses(t *testing.T) {
	settings, err := load(t, "mqtt = ':1883'", texts{"ROTA_ALLOW_ANONYMOUS": "1"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	settings.AllowAnonymous = false
	if validate(settings) == nil {
		t.Error("an open address is accepted without it")
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = "# café\ndata = 'rö\u00A0ta'\nloops = 2\n"
	inUTF16 := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + clean)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, file := range (texts{
		"BOM":       "\uFEFF" + clean,
		"CRLF":      strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":        strings.ReplaceAll(clean, "\n", "\r"),
		"spaces":    "\t data  =  ' rö\u00A0ta ' \n loops=' 2' ",
		"no-break":  "data\u00A0=\u00A0'rö\u00A0ta'\u00A0\nloops =\u00A02",
		"UTF-16 LE": inUTF16(binary.LittleEndian),
		"UTF-16 BE": inUTF16(binary.BigEndian),
	}) {
		if got, err := load(t, file, nil, nil); err != nil || got.Data != "rö\u00A0ta" || got.Loops != 2 {
			t.Errorf("%s: data %q, loops %d, error %v", name, got.Data, got.Loops, err)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{
		"0": 0, "4096": 4096, "010": 10, "7B": 7, "512MiB": 512 << 20, "1GB": 1e9, "1.5 gib": 3 << 29, "2Ki": 2048,
	} {
		got, err := ParseSize(text)
		if err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
		if again, err := ParseSize(want.String()); err != nil || again != want {
			t.Errorf("%d prints as %s, which reads as %d, %v", want, want, again, err)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1G", "1.000", "1,5GiB", "1.2.3MB", "1e3", "8388608TiB", "0.0001KB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q: got %d, want an error", text, got)
		}
	}
}

func TestIsLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "127.9.9.9": true, "[::1]:1": true, "[::1]": true, "LocalHost:1": true, "localhost": true,
		"": false, ":1": false, "0.0.0.0:1": false, "[::]:1": false, "localhost.example:1": false, "127.0.0.1.example": false,
	} {
		if got := IsLoopback(address); got != want {
			t.Errorf("%q: got %v", address, got)
		}
	}
}

func FuzzParseDocument(f *testing.F) {
	f.Add("loops = 1\nmemory = '1.5GiB'\nsync = '7d'\n[a.b]\n")
	f.Add("listener = [{protocol = 'mqtt', address = ':1', proxy_from = ['::1']}]\n[groups]\na = ['b']")
	f.Add("[[TopicPolicy]]\nName = 'a'\nUserID = '*'\nTopic = '${UserID}/#'\nActionList = ['Publish']")
	f.Fuzz(func(t *testing.T, text string) {
		settings := Default()
		file, _ := parseDocument("rota.toml", text)
		list, _ := file.read(&settings.Tables)
		for _, a := range list {
			_ = a.setting.assign(&settings, a.text)
		}
		// A fault is about how the values go together.
		if err := validate(settings); err != nil && !errors.As(err, new(*fault)) {
			t.Errorf("a bad value got in: %v", err)
		}
	})
}

// validate applies Load's checks to settings that are already put together.
func validate(s Settings) error {
	for _, setting := range All() {
		if err := setting.check(setting.field(&s)); err != nil {
			return errors.Join(errors.New(setting.Key), err)
		}
	}
	if fault := s.checkTogether(); fault != nil {
		return fault
	}
	return nil
}
