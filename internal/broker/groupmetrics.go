package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/quietlog"
)

// These bound the series that name a subscription.
const (
	groupsMax     = 500
	dropSeriesMax = 100 // beside those of the groups
)

func groupDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("rota_group_"+name, help, []string{"owner", "name"}, nil)
}

var (
	groupBacklogDesc  = groupDesc("backlog_messages", "Messages in a group, those in flight included.")
	groupOldestDesc   = groupDesc("oldest_seconds", "Age of a group's oldest message.")
	groupInFlightDesc = groupDesc("in_flight_messages", "Deliveries that a group's members have yet to settle.")
	groupMembersDesc  = groupDesc("members", "A group's connected members.")
	groupsOmittedDesc = prometheus.NewDesc("rota_groups_omitted", "Groups that have no series, because there are too many.", nil, nil)
	droppedByDesc     = prometheus.NewDesc("rota_subscription_dropped_total",
		"Lost messages of the groups that have series, and the largest counts among the other subscriptions.", []string{"owner", "name", "reason"}, nil)
)

// A group is a subscription that has a name of its own, and not just a filter.
type group struct {
	key                        engine.Key
	backlog, inFlight, members int64
	oldest                     float64
}

// behindFirst keeps the groups that need attention among those that have series.
func behindFirst(a, b group) int {
	return cmp.Or(cmp.Compare(b.backlog, a.backlog), strings.Compare(a.key.Name, b.key.Name), strings.Compare(a.key.Owner, b.key.Owner))
}

// label tells long names apart that clip to the same text.
func label(text string) string {
	clipped := strings.ToValidUTF8(quietlog.Clip(text), "?")
	if clipped == text {
		return text
	}
	return fmt.Sprintf("%s%08x", clipped, uint32(xxhash.Sum64String(text)))
}

func (b *Broker) collectGroups(out chan<- prometheus.Metric) {
	var groups []group
	total := 0
	trim := func() {
		slices.SortFunc(groups, behindFirst)
		groups = groups[:min(len(groups), groupsMax)]
	}
	err := b.eachSubscription(context.Background(), b.ownQueues(), func(info *engine.Info, row *admin.Row) {
		if row.Shared || row.Exclusive {
			total++
			if groups = append(groups, group{info.Key, row.Backlog, row.InFlight, row.Consumers, row.OldestSeconds}); len(groups) == 4*groupsMax {
				trim()
			}
		}
	})
	if err != nil {
		return
	}
	trim()
	// A repeated series would fail the scrape, and clients choose the names.
	listed := map[[2]string]bool{}
	for _, g := range groups {
		labels := [2]string{label(g.key.Owner), label(g.key.Name)}
		if listed[labels] {
			continue
		}
		listed[labels] = true
		for desc, value := range map[*prometheus.Desc]float64{
			groupBacklogDesc: float64(g.backlog), groupOldestDesc: g.oldest, groupInFlightDesc: float64(g.inFlight), groupMembersDesc: float64(g.members),
		} {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels[:]...)
		}
	}
	out <- prometheus.MustNewConstMetric(groupsOmittedDesc, prometheus.GaugeValue, float64(total-len(listed)))
	b.collectDrops(listed, out)
}

func (b *Broker) collectDrops(listed map[[2]string]bool, out chan<- prometheus.Metric) {
	drops := b.engine.Drops()
	slices.SortFunc(drops, func(x, y engine.DropCount) int { return cmp.Compare(y.Count, x.Count) })
	series, others := map[[3]string]uint64{}, 0
	for _, d := range drops {
		owner, name := label(d.Key.Owner), label(d.Key.Name)
		if !listed[[2]string{owner, name}] {
			if others++; others > dropSeriesMax {
				continue
			}
		}
		series[[3]string{owner, name, d.Reason.String()}] += d.Count
	}
	for labels, count := range series {
		out <- prometheus.MustNewConstMetric(droppedByDesc, prometheus.CounterValue, float64(count), labels[:]...)
	}
}
