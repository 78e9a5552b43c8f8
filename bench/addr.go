package bench

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/rotamq/rota/bench/internal/broker"
)

// parseAddrs reads the addresses of a broker's nodes. The later ones may leave out the first one's scheme.
func parseAddrs(list string) (contender, error) {
	texts := strings.Split(list, ",")
	all, err := parseAddr(texts[0])
	if err != nil {
		return all, err
	}
	scheme := schemeOf(texts[0])
	for _, text := range texts[1:] {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = scheme + "://" + text
		}
		node, err := parseAddr(text)
		if err != nil {
			return all, err
		}
		if schemeOf(text) != scheme {
			return all, errors.New("the nodes in --addr must speak one protocol")
		}
		all.addrs = append(all.addrs, node.addrs...)
	}
	all.Name = strings.Join(all.addrs, ",")
	return all, nil
}

func schemeOf(text string) string {
	if scheme, _, found := strings.Cut(strings.TrimSpace(text), "://"); found {
		return scheme
	}
	return "mqtt"
}

func parseAddr(text string) (contender, error) {
	scheme := schemeOf(text)
	addr := strings.TrimPrefix(strings.TrimSpace(text), scheme+"://")
	port, known := map[string]string{"mqtt": "1883", "tcp": "1883", "mqtts": "8883", "amqp": "5672", "amqps": "5671", "nats": "4222"}[scheme]
	addr = strings.TrimSuffix(addr, "/")
	if strings.Contains(addr, "@") {
		return contender{}, errors.New("give credentials as --username and --password, not in --addr")
	}
	if !known || addr == "" || strings.Contains(addr, "/") {
		return contender{}, fmt.Errorf("address %q is not host:port, or that after mqtt://, mqtts://, amqp://, amqps:// or nats://", text)
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		addr = net.JoinHostPort(strings.Trim(addr, "[]"), port)
	}
	return contender{Broker: broker.Broker{Name: addr, NATS: scheme == "nats", AMQP: strings.HasPrefix(scheme, "amqp")}, addrs: []string{addr}}, nil
}
