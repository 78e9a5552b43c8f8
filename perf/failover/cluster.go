package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/freeport"
)

const size, partitions = 3, 6

type cluster struct {
	binary, dir, secret string
	nodes               []*node
}

type node struct {
	name, mqtt, admin, control string
	process                    *exec.Cmd // nil while it is down
}

func newCluster(ctx context.Context, binary string) (c *cluster, err error) {
	c = &cluster{binary: binary, secret: rand.Text() + rand.Text()}
	var held freeport.Reservation
	for i := range size {
		c.nodes = append(c.nodes, &node{
			name: fmt.Sprint("node", i+1),
			mqtt: freeport.Addr(held.Port(ctx)), admin: freeport.Addr(held.Port(ctx)), control: freeport.Addr(held.Pair(ctx)),
		})
	}
	if err := held.Release(); err != nil {
		return nil, err
	}
	c.dir, err = os.MkdirTemp("", "rota-failover-")
	return c, err
}

// startAll starts the nodes that are down, without waiting for them.
func (c *cluster) startAll(ctx context.Context) error {
	var seeds []string
	for _, n := range c.nodes {
		seeds = append(seeds, n.control)
	}
	for _, n := range c.nodes {
		if n.process != nil {
			continue
		}
		process := exec.CommandContext(ctx, c.binary, "serve", "--mqtt", n.mqtt, "--amqp", freeport.Addr(0), "--admin", n.admin,
			"--data", filepath.Join(c.dir, n.name), "--node", n.name, "--cluster", n.control, "--join", strings.Join(seeds, ","),
			"--expect", strconv.Itoa(size), "--partitions", strconv.Itoa(partitions), "--log-level", "error")
		process.Env, process.Stderr = []string{config.ClusterKeyVariable + "=" + c.secret}, os.Stderr
		if err := process.Start(); err != nil {
			return err
		}
		n.process = process
	}
	return nil
}

func (c *cluster) without(victim *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n == victim })
}

// settled reports that all nodes are ready, and lead equal shares of healthy partitions.
func (c *cluster) settled(ctx context.Context) bool {
	var view api.Cluster
	if !c.nodes[0].get(ctx, "/api/v1/cluster", &view) || len(view.InState(api.Healthy)) != partitions {
		return false
	}
	return !slices.ContainsFunc(view.Nodes, func(n api.Node) bool {
		_, leads := view.ShareOf(n)
		return leads != partitions/size
	}) && !slices.ContainsFunc(c.nodes, func(n *node) bool { return !n.get(ctx, "/readyz", nil) })
}

func (n *node) get(ctx context.Context, path string, reply any) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.admin+path, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && (reply == nil || json.NewDecoder(response.Body).Decode(reply) == nil)
}

func (n *node) kill() {
	if n.process != nil {
		_ = n.process.Process.Kill() // it may have ended
		_ = n.process.Wait()         // the status is the signal
		n.process = nil
	}
}

func (c *cluster) close() error {
	for _, n := range c.nodes {
		n.kill()
	}
	return os.RemoveAll(c.dir)
}
