package bench

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

type drawing struct {
	Texts []string `xml:"text"`
	Rects []struct {
		Class string `xml:"class,attr"`
		Width int    `xml:"width,attr"`
	} `xml:"rect"`
}

func draw(t *testing.T, s *scenarioReport) (d drawing, widths map[string][]int) {
	t.Helper()
	s.conclude()
	results := report{Brokers: []brokerVersion{{"rota", "<v1>\x1b\xff"}}, Scenarios: []*scenarioReport{s}}
	if err := xml.Unmarshal(results.chart(), &d); err != nil {
		t.Fatal(err)
	}
	widths = map[string][]int{}
	for _, rect := range d.Rects {
		widths[rect.Class] = append(widths[rect.Class], rect.Width)
	}
	return d, widths
}

func TestChartShowsEachRanking(t *testing.T) {
	variant, lossy := runs("rota=</text>&", 200), runs("lossy", 1)
	variant.Variant, lossy.Runs[0].Void = true, "it lost some"
	d, widths := draw(t, &scenarioReport{
		Name: "pairs", ranking: ranking{Figure: cpuPerDelivery, Bar: 5}, Rate: &ranking{Figure: messageRate},
		Brokers: []*brokerReport{runs("rota", 100), variant, runs("peer", 400), lossy},
	})
	for _, want := range []string{
		"pairs", "CPU ns/delivery, lower is better", "messages/s, higher is better", "rota=</text>&", "400", "void",
		"Ratio to the best peer, peer: 4.00 (bar 5, missed)", "Ratio to the best peer, peer: 0.25", "Ratio of rota=</text>& to rota: 0.50",
	} {
		if !slices.Contains(d.Texts, want) {
			t.Errorf("no %q in %q", want, d.Texts)
		}
	}
	if len(widths["panel"]) != 2 || len(widths["peer"]) != 2 || widths["first"][0] != (widths["peer"][0]+2)/4 {
		t.Errorf("got %v", widths)
	}
}

func TestChartOfABrokerWhoseCPUIsNotKnown(t *testing.T) {
	alone := runs("127.0.0.1:1", 100)
	alone.Runs[0].CPUPerDelivery = nil
	d, widths := draw(t, &scenarioReport{ranking: ranking{Figure: cpuPerDelivery}, Rate: &ranking{Figure: messageRate}, Brokers: []*brokerReport{alone}})
	if len(widths["panel"]) != 1 || len(widths["first"]) != 1 || !slices.Contains(d.Texts, "messages/s, higher is better") {
		t.Errorf("got %+v", d)
	}
}

func TestCheckingTheChartsPathKeepsAnOldChart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := checkChartPath(path)
	if text, _ := os.ReadFile(path); err != nil || string(text) != "old" {
		t.Errorf("%v, leaving %q", err, text)
	}
}
