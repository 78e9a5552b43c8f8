package broker

import (
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/cluster"
	"github.com/rotamq/rota/internal/version"
)

// A rate is taken since the oldest of this many samples.
const (
	sampleInterval = time.Second
	samplesKept    = 5
)

// A nodeView is the admin.Cluster of a broker that is a node.
type nodeView struct {
	*cluster.Node
	broker   *Broker
	baseline atomic.Pointer[api.Report]
	objects  atomic.Pointer[digest]
}

type digest struct {
	of   *configuration
	text string
}

// administerCluster makes the admin port answer for every node.
func (b *Broker) administerCluster() error {
	if b.cluster == nil {
		return nil
	}
	v := &nodeView{Node: b.cluster, broker: b}
	first, err := v.sample()
	if err != nil {
		return err
	}
	v.baseline.Store(&first)
	b.background.Go(v.keepBaseline)
	b.cluster.ServeAdmin(b.adminPort.JoinCluster(v, b))
	return b.adminPort.Register(v.collector())
}

func (v *nodeView) keepBaseline() {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	samples := []*api.Report{v.baseline.Load()}
	for {
		select {
		case <-ticker.C:
		case <-v.broker.stopped:
			return
		}
		if sample, err := v.sample(); err == nil {
			samples = append(samples[max(len(samples)+1-samplesKept, 0):], &sample)
			v.baseline.Store(samples[0])
		}
	}
}

// sample is the part of a report that has counts.
func (v *nodeView) sample() (api.Report, error) {
	s, err := v.broker.snapshot()
	if err != nil {
		return api.Report{}, err
	}
	return api.Report{Figures: v.broker.figuresOf(s), Spanning: sum(s, func(l stats) int64 { return l.Spanning }), Links: v.Links()}, nil
}

// Report implements admin.Cluster.
func (v *nodeView) Report() (api.Report, error) {
	old := v.baseline.Load()
	r, err := v.sample()
	if err != nil {
		return r, err
	}
	r.Version, r.Objects, r.Warnings = version.String(), v.objectsDigest(), append([]string{}, v.broker.Warnings()...)
	r.Role, r.Lease = v.Role(), v.HasLease()
	seconds := max(r.Figures.Time.Sub(old.Figures.Time), sampleInterval).Seconds()
	rate := func(now, before uint64) float64 {
		if now < before { // a new session
			before = 0
		}
		return math.Round(10*float64(now-before)/seconds) / 10
	}
	r.PublishRate, r.DeliverRate = rate(r.Figures.Published, old.Figures.Published), rate(r.Figures.Delivered, old.Figures.Delivered)
	for i := range r.Links {
		l, before := &r.Links[i], api.Link{}
		if j := slices.IndexFunc(old.Links, func(o api.Link) bool { return o.PeerID == l.PeerID }); j >= 0 {
			before = old.Links[j]
		}
		l.Sent.Rate, l.Received.Rate = rate(l.Sent.Messages, before.Sent.Messages), rate(l.Received.Messages, before.Received.Messages)
	}
	return r, nil
}

func (v *nodeView) objectsDigest() string {
	current := v.broker.configuration.Load()
	if d := v.objects.Load(); d != nil && d.of == current {
		return d.text
	}
	var text strings.Builder
	for _, o := range v.broker.Objects() {
		fmt.Fprintf(&text, "%s %q %s\n", o.Type, o.Name, o.Fields)
	}
	d := &digest{current, fmt.Sprintf("%016x", xxhash.Sum64String(text.String()))}
	v.objects.Store(d)
	return d.text
}

// Open implements admin.Cluster.
func (v *nodeView) Open(ctx context.Context, nodeID string) (net.Conn, error) {
	return v.OpenAdmin(ctx, nodeID)
}

// Part implements admin.Cluster.
func (v *nodeView) Part(owner, name string) (part admin.Part, err error) {
	b := v.broker
	var id string
	err = b.onEveryLoop(func(i int) {
		for _, h := range b.engine.Loop(i).Find(engine.Key{Owner: owner, Name: name}) {
			if info := h.Info(); info.Spans && info.Queue == 0 {
				id = b.idOf(&info)
			}
		}
	})
	if err != nil {
		return part, err
	}
	return v.PartOf(id) // which finds nothing for no ID
}

// DurableNamed implements admin.Cluster.
func (v *nodeView) DurableNamed(owner, name string) (string, error) {
	durable, _, err := v.broker.named(owner, name)
	return durable, err
}
