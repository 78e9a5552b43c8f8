package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func clustered(more texts) texts {
	flags := texts{"node": "a", "cluster": "10.0.0.1:9104"}
	maps.Copy(flags, more)
	return flags
}

func TestClusterSettingsThatAreRefused(t *testing.T) {
	for _, c := range []struct {
		flags texts
		want  string
	}{
		{texts{"cluster": ":9104"}, "--cluster: it needs node"},
		{texts{"node": "a"}, "--node: it needs cluster"},
		{texts{"join": "b"}, "--join: it needs cluster"},
		{texts{"discover": "multicast"}, "--discover: it needs cluster"},
		{texts{"expect": "3"}, "--expect: it needs cluster"},
		{texts{"replicas": "all"}, "--replicas: it needs cluster"},
		{texts{"partitions": "12"}, "--partitions: it needs cluster"},
		{texts{"replace_after": "1h"}, "--replace-after: it needs cluster"},
		{clustered(texts{"replicas": "0"}), "want 1 to 63, or all"},
		{clustered(texts{"replicas": "-1"}), "want 1 to 63, or all"},
		{clustered(texts{"replicas": "64"}), "want 1 to 63, or all"},
		{clustered(texts{"replicas": "some"}), "want 1 to 63, or all"},
		{clustered(texts{"partitions": "256"}), "want 1 to 255"},
		{texts{"group_routing": "local"}, "--group-routing: it needs cluster"},
		{texts{"cluster_name": "east"}, "--cluster-name: it needs cluster"},
		{texts{"cluster_key_file": "key"}, "--cluster-key-file: it needs cluster"},
		{texts{"advertise": "a:1"}, "--advertise: it needs cluster"},
		{texts{"advertise_messaging": "a:1"}, "--advertise-messaging: it needs cluster"},
		{clustered(texts{"cluster": ":0"}), "want a port from 1 to 65534"},
		{clustered(texts{"cluster": ":65535"}), "want a port from 1 to 65534"},
		{clustered(texts{"cluster": ":9088"}), `a listener or admin has "127.0.0.1:9089"`},
		{clustered(texts{"cluster": "127.0.0.1:1883"}), `a listener or admin has "127.0.0.1:1883"`},
		{clustered(texts{"node": "a b"}), "want up to 63 letters"},
		{clustered(texts{"cluster_name": strings.Repeat("x", 64)}), "want up to 63 letters"},
		{clustered(texts{"join": "a:1,b:0"}), `"b:0": want HOST or HOST:PORT`},
		{clustered(texts{"join": ":9104"}), "want HOST or HOST:PORT"},
		{clustered(texts{"join": "tcp://b:9104"}), "want HOST or HOST:PORT"},
		{clustered(texts{"discover": "dns"}), "want off or multicast"},
		{clustered(texts{"group_routing": "random"}), "want local-first, round-robin or local"},
		{clustered(texts{"advertise": "0.0.0.0:9104"}), "not an address that another node can dial"},
		{clustered(texts{"advertise_messaging": "a:0"}), "not an address that another node can dial"},
		{clustered(texts{"advertise": "a:65535"}), "it needs advertise_messaging"},
	} {
		if _, err := load(t, "", nil, c.flags); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", c.flags, err, c.want)
		}
	}
}

func TestReplicasAreANumberOrAll(t *testing.T) {
	for file, want := range map[string]Replicas{"": 3, "replicas = 5": 5, `replicas = " ALL "`: AllReplicas} {
		if s, err := load(t, file, nil, clustered(nil)); err != nil || s.Replicas != want {
			t.Errorf("%s: got %v and %v, want %v", file, s.Replicas, err, want)
		}
	}
}

func TestSeedsGetThisNodesPort(t *testing.T) {
	s, err := load(t, `join = ["b", " c.example.com:7 ", "10.0.0.2", "fd00::2", "[fd00::3]", "[fd00::4]:8"]`, nil, clustered(nil))
	want := []string{"b:9104", "c.example.com:7", "10.0.0.2:9104", "[fd00::2]:9104", "[fd00::3]:9104", "[fd00::4]:8"}
	if err != nil || !slices.Equal(s.Seeds(), want) || s.MessagingAddress() != "10.0.0.1:9105" {
		t.Errorf("got %v, %s and %v", s.Seeds(), s.MessagingAddress(), err)
	}
}

func TestOnlyANodeThatLooksForNoOtherFoundsAlone(t *testing.T) {
	for _, c := range []struct {
		flags texts
		want  int
	}{{nil, 1}, {texts{"expect": "3"}, 3}, {texts{"join": "b"}, 0}, {texts{"discover": "Multicast"}, 0}} {
		if s, err := load(t, "", nil, clustered(c.flags)); err != nil || s.Founders() != c.want {
			t.Errorf("%v: got %d and %v, want %d", c.flags, s.Founders(), err, c.want)
		}
	}
}

func TestClusterKey(t *testing.T) {
	const key, short = "0123456789abcdef 123456789abcdef", "0123456789abcdef"
	for _, c := range []struct{ variable, file, refusal string }{
		{variable: key},
		{variable: " " + key + "\r\n"},
		{file: key},
		{file: "\uFEFF  " + key + "\u00A0\t\r\n\r\n"},
		{refusal: "a cluster needs a secret"},
		{variable: short, refusal: "ROTA_CLUSTER_KEY is shorter than 32 bytes"},
		{file: short + strings.Repeat(" ", 32), refusal: "key is shorter than 32 bytes"},
		{variable: key, file: key, refusal: "give the secret once"},
	} {
		s := Settings{Cluster: ":9104"}
		if c.file != "" {
			s.ClusterKeyFile = filepath.Join(t.TempDir(), "key")
			if err := os.WriteFile(s.ClusterKeyFile, []byte(c.file), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		got, err := s.ClusterKey(func(name string) string { return texts{ClusterKeyVariable: c.variable}[name] })
		switch {
		case c.refusal == "" && (err != nil || string(got) != key):
			t.Errorf("%+v: got %q and %v", c, got, err)
		case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal) || strings.Contains(err.Error(), short)):
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestClusterKeyIsNoSetting(t *testing.T) {
	_, err := load(t, `cluster_key = "hush"`, nil, clustered(nil))
	if err == nil || !strings.Contains(err.Error(), "unknown key") || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
}
