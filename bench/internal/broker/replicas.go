package broker

import (
	"slices"

	"github.com/rotamq/rota/internal/admin/api"
)

// This file reads from a node's own reports whether all replicas are current.

func (at site) partitionsCurrent(view api.Cluster) bool {
	for _, p := range view.Partitions {
		lags := slices.ContainsFunc(p.Replicas, func(r api.Replica) bool { return !r.Sound() || r.Behind > 0 })
		if lags || p.State != api.Healthy || len(p.Replicas) != at.Replicas {
			return false
		}
	}
	return len(view.Partitions) > 0
}

// jetStreamReport is a NATS server's /jsz page.
type jetStreamReport struct {
	Meta     natsGroup `json:"meta_cluster"`
	Accounts []struct {
		Streams []struct {
			Cluster   natsGroup
			Consumers []struct {
				Cluster        natsGroup
				Unacknowledged int `json:"num_ack_pending"`
			} `json:"consumer_detail"`
		} `json:"stream_detail"`
	} `json:"account_details"`
}

// natsGroup is a Raft group. Only its leader knows how far the others are.
type natsGroup struct {
	Leader    string
	Followers []natsFollower `json:"replicas"`
}

type natsFollower struct {
	Current bool
	Lag     uint64
}

func (g natsGroup) current(self string, size int) bool {
	if g.Leader != self {
		return g.Leader != ""
	}
	return len(g.Followers) == size-1 && !slices.ContainsFunc(g.Followers, func(f natsFollower) bool { return !f.Current || f.Lag > 0 })
}

func (at site) jetStreamCurrent(report jetStreamReport) bool {
	self := at.nodeName()
	current := report.Meta.current(self, at.Nodes)
	for _, account := range report.Accounts {
		for _, stream := range account.Streams {
			current = current && stream.Cluster.current(self, at.Replicas)
			for _, consumer := range stream.Consumers {
				current = current && consumer.Cluster.current(self, at.Replicas) && consumer.Unacknowledged == 0
			}
		}
	}
	return current
}
