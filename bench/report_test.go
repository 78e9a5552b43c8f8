package bench

import (
	"strings"
	"testing"

	"github.com/rotamq/rota/bench/internal/load"
)

func runs(name string, values ...float64) *brokerReport {
	b := &brokerReport{Name: name}
	for _, v := range values {
		b.Runs = append(b.Runs, runReport{Result: &load.Result{CPUPerDelivery: &v, MessagesPerSecond: &v}})
	}
	return b
}

func TestAVariantIsNoPeer(t *testing.T) {
	variant := runs("policies=9", 125)
	variant.Variant = true
	s := &scenarioReport{Name: "shared", ranking: ranking{Figure: cpuPerDelivery}, Brokers: []*brokerReport{runs("rota", 100), variant, runs("peer", 300)}}
	s.conclude()
	const want = `scenario  variant     figure           change  ratio to rota
shared    policies=9  CPU ns/delivery  +25.0%           0.80
`
	results := report{Scenarios: []*scenarioReport{s}}
	if got := layOut(results.variantRows(), 3); got != want || s.BestPeer != "peer" || *s.Ratio != 3 {
		t.Errorf("the best peer is %s, at %v:\n%s", s.BestPeer, *s.Ratio, got)
	}
}

func TestChurnIsJudgedByTheRate(t *testing.T) {
	churn, lagging := runs("churn=10000", 79), runs("churn=999999", 1)
	churn.Variant, lagging.Variant, lagging.Runs[0].Void = true, true, "it lagged"
	s := &scenarioReport{
		Name: "pairs", ranking: ranking{Figure: cpuPerDelivery, Bar: 5}, Rate: &ranking{Figure: messageRate},
		Brokers: []*brokerReport{runs("rota", 100), churn, lagging},
	}
	s.conclude()
	const want = `scenario  variant       figure           change  ratio to rota  bar
pairs     churn=10000   CPU ns/delivery  -21.0%           1.26    -       -
pairs     churn=10000   messages/s       -21.0%           0.79  0.8  missed
pairs     churn=999999  CPU ns/delivery    void              -    -       -
pairs     churn=999999  messages/s         void              -    -       -
`
	results := report{Scenarios: []*scenarioReport{s}}
	if got := layOut(results.variantRows(), 3); got != want || s.Bar != 0 {
		t.Errorf("the bar for peers is %v:\n%s", s.Bar, got)
	}
}

func TestComparisonTables(t *testing.T) {
	lossy := runs("lossy", 1)
	lossy.Runs[0].Lost, lossy.Runs[0].Void = 1200, "it lost some"
	cheap := &scenarioReport{Name: "pairs", ranking: ranking{Figure: cpuPerDelivery, Bar: 5}, Brokers: []*brokerReport{
		runs("rota", 90, 500, 80), runs("slow", 11000, 12000), runs("quick", 540), lossy,
	}}
	cheap.conclude()
	fast := &scenarioReport{Name: "durable", ranking: ranking{Figure: messageRate, Bar: 1}, Brokers: []*brokerReport{
		runs("rota", 999), runs("slow", 10), runs("quick", 1000),
	}}
	fast.conclude()
	results := report{
		Platform: "linux/amd64", CPUs: 2, BrokerCPUs: []int{1}, LoadCPUs: []int{0}, NotFound: []string{"absent"},
		Brokers:   []brokerVersion{{"rota", "v1"}, {"slow", "2"}, {"quick", "3"}, {"lossy", "4"}},
		Scenarios: []*scenarioReport{cheap, fast},
	}
	const want = `
rota v1, slow 2, quick 3, lossy 4
linux/amd64, 2 CPUs: 1 for the broker, 1 for the load; medians of 3 runs

scenario  broker  CPU ns/delivery   lost  dups  reordered
pairs     rota               90.0      0     0          0
pairs     slow             11,500      0     0          0
pairs     quick               540      0     0          0
pairs     lossy               1.0  1,200     0          0
durable   rota                999      0     0          0
durable   slow               10.0      0     0          0
durable   quick             1,000      0     0          0

scenario  figure           rota    slow  quick  lossy  best peer  ratio  bar
pairs     CPU ns/delivery  90.0  11,500    540   void      quick   6.00    5     met
durable   messages/s        999    10.0  1,000      -      quick   0.99    1  missed

void: pairs on lossy, run 1: it lost some
not found on PATH: absent
`
	var got strings.Builder
	if err := results.writeTables(&got); err != nil || got.String() != want {
		t.Errorf("got %v:%s\nwant:%s", err, &got, want)
	}
}
