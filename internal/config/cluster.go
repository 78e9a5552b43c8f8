package config

import (
	"errors"
	"fmt"
	"net"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/rotamq/rota/internal/textfile"
)

// ClusterKeyVariable holds the cluster's secret. It is no setting, so that the
// secret can be neither a flag nor a part of anything that shows the settings.
const ClusterKeyVariable = "ROTA_CLUSTER_KEY"

const minClusterKey = 32

// Discovery is how a node finds nodes that it was not told of.
type Discovery string

// The kinds of Discovery.
const (
	DiscoverOff       Discovery = "off"
	DiscoverMulticast Discovery = "multicast"
)

// GroupRouting is how a shared subscription's messages spread over nodes.
type GroupRouting string

// The kinds of GroupRouting.
const (
	RouteLocalFirst GroupRouting = "local-first"
	RouteRoundRobin GroupRouting = "round-robin"
	RouteLocal      GroupRouting = "local"
)

// Replicas is how many nodes keep each partition, or AllReplicas.
type Replicas int

// AllReplicas has every node keep every partition.
const AllReplicas Replicas = -1

const maxReplicas = 63

var errReplicas = fmt.Errorf("want 1 to %d, or all", maxReplicas)

func (r Replicas) String() string {
	if r == AllReplicas {
		return "all"
	}
	return strconv.Itoa(int(r))
}

func parseReplicas(text string) (Replicas, error) {
	if strings.EqualFold(text, "all") {
		return AllReplicas, nil
	}
	count, err := parseCount(text)
	if err != nil || count < 1 {
		return 0, errReplicas
	}
	return Replicas(count), nil
}

// Clustered reports whether the broker is a node of a cluster.
func (s Settings) Clustered() bool { return s.Cluster != "" }

// MessagingAddress is where a clustered node takes links from its peers.
func (s Settings) MessagingAddress() string {
	host, port := splitAddress(s.Cluster)
	return net.JoinHostPort(host, strconv.Itoa(port+1))
}

// Seeds is Join, with a port on every address.
func (s Settings) Seeds() (seeds []string) {
	_, port := splitAddress(s.Cluster)
	for _, seed := range s.Join {
		if checkAddress(seed) != nil {
			seed = net.JoinHostPort(strings.Trim(seed, "[]"), strconv.Itoa(port))
		}
		seeds = append(seeds, seed)
	}
	return seeds
}

// Founders is Expect, except that a node that looks for no other founds a cluster alone.
func (s Settings) Founders() int {
	if s.Expect == 0 && len(s.Join) == 0 && s.Discover == DiscoverOff {
		return 1
	}
	return s.Expect
}

// ClusterKey reads the cluster's secret. It is nil for a single node.
func (s Settings) ClusterKey(getenv func(string) string) ([]byte, error) {
	if !s.Clustered() {
		return nil, nil
	}
	const makeOne = "make one with: openssl rand -base64 32"
	key, source := strings.TrimSpace(strings.TrimPrefix(getenv(ClusterKeyVariable), "\uFEFF")), ClusterKeyVariable
	switch {
	case key == "" && s.ClusterKeyFile == "":
		return nil, fmt.Errorf("a cluster needs a secret, the same on every node, in %s or --cluster-key-file; %s", ClusterKeyVariable, makeOne)
	case key != "" && s.ClusterKeyFile != "":
		return nil, fmt.Errorf("both %s and cluster_key_file are set; give the secret once", ClusterKeyVariable)
	case key == "":
		text, err := textfile.Read(s.ClusterKeyFile)
		if err != nil {
			return nil, fmt.Errorf("cluster_key_file: %w", err)
		}
		key, source = strings.TrimSpace(text), s.ClusterKeyFile
	}
	if len(key) < minClusterKey {
		return nil, fmt.Errorf("the cluster's secret in %s is shorter than %d bytes; %s", source, minClusterKey, makeOne)
	}
	return []byte(key), nil
}

var clusterNameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func checkClusterName(name string) error {
	if !clusterNameForm.MatchString(name) {
		return errors.New("want up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit")
	}
	return nil
}

func checkSeed(seed string) error {
	host, port := splitAddress(seed)
	if checkAddress(seed) == nil && host != "" && port != 0 || checkHost(seed) == nil {
		return nil
	}
	return errors.New("want HOST or HOST:PORT, such as 10.0.0.7:9104 or rota.example.com")
}

// splitAddress takes an address that checkAddress has passed.
func splitAddress(address string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(address)
	port, _ = strconv.Atoi(digits)
	return host, port
}

func (s Settings) checkCluster() *fault {
	if !s.Clustered() {
		return s.checkUnclustered()
	}
	const lastPort = 65535
	switch _, port := splitAddress(s.Cluster); {
	case s.Node == "":
		return settingFault("cluster", "it needs node, a name for this node")
	case port == 0 || port == lastPort:
		return settingFault("cluster", "want a port from 1 to 65534, as messages use the next one up")
	}
	for _, given := range [][2]string{{"advertise", s.Advertise}, {"advertise_messaging", s.AdvertiseMessaging}} {
		key, address := given[0], given[1]
		if host, port := splitAddress(address); address != "" && (host == "" || net.ParseIP(host).IsUnspecified() || port == 0) {
			return settingFault(key, "%q is not an address that another node can dial", address)
		}
	}
	if _, port := splitAddress(s.Advertise); port == lastPort && s.AdvertiseMessaging == "" {
		return settingFault("advertise", "there is no next port up, so it needs advertise_messaging")
	}
	taken := []string{s.Admin}
	for _, l := range s.AllListeners() {
		taken = append(taken, l.Address)
	}
	for _, address := range taken {
		if samePort(address, s.Cluster) || samePort(address, s.MessagingAddress()) {
			return settingFault("cluster", "it takes its port and the next one up, but a listener or admin has %q", address)
		}
	}
	return nil
}

// checkUnclustered keeps a node that was meant for a cluster from running alone.
func (s Settings) checkUnclustered() *fault {
	defaults := Default()
	for _, key := range []string{
		"join", "discover", "expect", "replicas", "partitions", "replace_after", "node", "group_routing",
		"cluster_name", "cluster_key_file", "advertise", "advertise_messaging",
	} {
		setting, _ := find(key)
		if !reflect.DeepEqual(setting.field(&s).Interface(), setting.field(&defaults).Interface()) {
			return settingFault(key, "it needs cluster, this node's control address, such as 10.0.0.7:9104")
		}
	}
	return nil
}
