package broker

import (
	"debug/buildinfo"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// Rota returns the broker in a rota executable.
func Rota(path string) Broker {
	version := "unknown"
	if info, err := buildinfo.ReadFile(path); err == nil && info.Main.Version != "" {
		version = info.Main.Version
	}
	return Broker{Name: "rota", Path: path, Version: version, Clusters: true, launch: rota}
}

func rota(at site) launch {
	l := launch{
		args: []string{
			"serve", "--admin", loopback(at.adminPort),
			"--data", filepath.Join(at.dir, "data"), "--loops", strconv.Itoa(at.Threads),
		},
		readiness: []page{{url: "http://" + loopback(at.adminPort) + "/readyz"}},
	}
	measured, other := "mqtt", "amqp"
	if at.AMQP {
		measured, other = other, measured
	}
	l.args = append(l.args, "--"+other, loopback(0))
	if at.Username != "" {
		l.config = fmt.Sprintf("password_file = %q\n", passwordFile)
	}
	if at.Identity == nil {
		l.args = append(l.args, "--"+measured, loopback(at.port))
	} else {
		l.config += fmt.Sprintf("[[listener]]\nprotocol = %q\naddress = %q\ntls_cert = %q\ntls_key = %q\n",
			measured, loopback(at.port), certificateFile, keyFile)
	}
	if l.config += rotaPolicies(at.Policies); l.config != "" {
		l.args = append(l.args, "--config", configFile)
	}
	if at.cluster != nil {
		joinRota(at, &l)
	}
	return l
}

// rotaPolicies returns topic policies that all apply to the load's clients, and
// start like its topics. Only the last one grants those.
func rotaPolicies(count int) string {
	if count == 0 {
		return ""
	}
	var text strings.Builder
	for n := 1; n <= count; n++ {
		topic := fmt.Sprintf("rb*/other%d/*", n)
		if n == count {
			topic = "rb*"
		}
		fmt.Fprintf(&text, "[[TopicPolicy]]\nName = 'bench%07d'\nClientID = 'rb*'\nTopic = %q\nActionList = 'Publish,Subscribe'\n", n, topic)
	}
	text.WriteString("[[SubscriptionPolicy]]\nName = 'bench'\nClientID = 'rb*'\nSubscription = '*'\nActionList = 'Control,Receive'\n")
	return text.String()
}
