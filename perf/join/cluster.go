package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/freeport"
)

// A cluster is founded by its first node, which the others join.
type cluster struct {
	binary, dir, secret string
	seed                string
	nodes               []*exec.Cmd
}

func newCluster(binary string) (*cluster, error) {
	dir, err := os.MkdirTemp("", "rota-join-")
	return &cluster{binary: binary, dir: dir, secret: rand.Text() + rand.Text()}, err
}

// start returns a new node's MQTT address, without waiting for it.
func (c *cluster) start(ctx context.Context) (string, error) {
	var held freeport.Reservation
	mqtt, control := freeport.Addr(held.Port(ctx)), freeport.Addr(held.Pair(ctx))
	if err := held.Release(); err != nil {
		return "", err
	}
	name := fmt.Sprint("node", len(c.nodes)+1)
	node := exec.CommandContext(ctx, c.binary, "serve", "--mqtt", mqtt, "--amqp", freeport.Addr(0), "--admin", freeport.Addr(0),
		"--data", filepath.Join(c.dir, name), "--node", name, "--cluster", control, "--log-level", "warn")
	if c.seed == "" {
		c.seed = control
	} else {
		node.Args = append(node.Args, "--join", c.seed)
	}
	node.Env, node.Stderr = []string{config.ClusterKeyVariable + "=" + c.secret}, os.Stderr
	if err := node.Start(); err != nil {
		return "", err
	}
	c.nodes = append(c.nodes, node)
	return mqtt, nil
}

func (c *cluster) close() error {
	for _, node := range c.nodes {
		_ = node.Process.Kill() // it may have ended
	}
	for _, node := range c.nodes {
		_ = node.Wait() // the status is the signal
	}
	return os.RemoveAll(c.dir)
}
