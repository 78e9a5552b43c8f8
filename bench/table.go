package bench

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rotamq/rota/bench/internal/load"
)

const noValue = "-"

// column is one column of the detailed table.
type column struct {
	heading string
	cell    func(*brokerReport) string
}

var detailColumns = []column{
	medianColumn("deliveries/s", number, func(r load.Result) *float64 { return r.DeliveriesPerSecond }),
	medianColumn(cpuPerDelivery.unit, number, cpuPerDelivery.of),
	medianColumn("broker CPU", percent, func(r load.Result) *float64 { return r.BrokerCores }),
	medianColumn("load CPU", percent, func(r load.Result) *float64 { return r.LoadCores }),
	medianColumn("subscribes/s", number, func(r load.Result) *float64 { return r.ChurnPerSecond }),
	medianColumn("bytes/conn", number, bytesPerConnection.of),
	medianColumn("p50 µs", number, latencyMicros(func(l *load.Latency) time.Duration { return l.P50 })),
	medianColumn(tailLatency.unit, number, tailLatency.of),
	medianColumn("p99.9 µs", number, latencyMicros(func(l *load.Latency) time.Duration { return l.P999 })),
	totalColumn("lost", func(r load.Result) int64 { return r.Lost }),
	totalColumn("dups", func(r load.Result) int64 { return r.Duplicates }),
	totalColumn("reordered", func(r load.Result) int64 { return r.Reordered }),
}

// medianColumn falls back on void runs when there are no others: a note under
// the table then says so.
func medianColumn(heading string, format func(float64) string, of func(load.Result) *float64) column {
	return column{heading, func(b *brokerReport) string {
		if value := median(b.results(len(b.results(false)) == 0), of); value != nil {
			return format(*value)
		}
		return noValue
	}}
}

func totalColumn(heading string, of func(load.Result) int64) column {
	return column{heading, func(b *brokerReport) string {
		results := b.results(true)
		if len(results) == 0 {
			return noValue
		}
		var total int64
		for _, result := range results {
			total += of(result)
		}
		return grouped(total)
	}}
}

func (r *report) writeTables(out io.Writer) error {
	sections := []string{r.heading(), layOut(r.detailRows(), 2)}
	if rows := r.nodeRows(); len(rows) > 1 {
		sections = append(sections, layOut(rows, 3))
	}
	if len(r.Brokers) > 1 {
		sections = append(sections, layOut(r.comparisonRows(), 2))
	}
	if rows := r.variantRows(); len(rows) > 1 {
		sections = append(sections, layOut(rows, 3))
	}
	if notes := r.notes(); notes != "" {
		sections = append(sections, notes)
	}
	_, err := io.WriteString(out, "\n"+strings.Join(sections, "\n"))
	return err
}

func (r *report) heading() string {
	var names []string
	for _, b := range r.Brokers {
		names = append(names, strings.TrimSpace(b.Name+" "+b.Version))
	}
	text := fmt.Sprintf("%s\n%s, %d CPUs", strings.Join(names, ", "), r.Platform, r.CPUs)
	if len(r.BrokerCPUs) > 0 {
		text += fmt.Sprintf(": %d for the broker, %d for the load", len(r.BrokerCPUs), len(r.LoadCPUs))
	}
	if r.AMQP != "" {
		text += "; AMQP " + r.AMQP
	}
	if nodes := r.Scenarios[0].Load.Nodes; nodes > 1 {
		text += fmt.Sprintf("; %d nodes", nodes)
	}
	if r.TLS {
		text += "; TLS"
	}
	if r.Policies > 0 {
		text += fmt.Sprintf("; %s policies", grouped(int64(r.Policies)))
	}
	if r.WarmUp > 0 {
		text += fmt.Sprintf("; %v of warm-up", r.WarmUp)
	}
	if runs := len(r.Scenarios[0].Brokers[0].Runs); runs > 1 {
		text += fmt.Sprintf("; medians of %d runs", runs)
	}
	return text + "\n"
}

func (r *report) detailRows() [][]string {
	rows := [][]string{{"scenario", "broker"}}
	for _, c := range detailColumns {
		rows[0] = append(rows[0], c.heading)
	}
	for _, s := range r.Scenarios {
		for _, b := range s.Brokers {
			row := []string{s.Name, b.Name}
			for _, c := range detailColumns {
				row = append(row, c.cell(b))
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (r *report) nodeRows() [][]string {
	rows := [][]string{{"scenario", "broker", cpuPerDelivery.unit + " by node, busiest first"}}
	for _, s := range r.Scenarios {
		for _, b := range s.Brokers {
			var cells []string
			for _, cpu := range b.nodeMedians() {
				cells = append(cells, number(cpu))
			}
			if len(cells) > 0 {
				rows = append(rows, []string{s.Name, b.Name, strings.Join(cells, " + ")})
			}
		}
	}
	return rows
}

func (r *report) comparisonRows() [][]string {
	heading := []string{"scenario", "figure"}
	for _, b := range r.Brokers {
		heading = append(heading, b.Name)
	}
	rows := [][]string{append(heading, "best peer", "ratio", "bar", "")}
	for _, s := range r.Scenarios {
		for _, ranked := range s.rankings() {
			row := []string{s.Name, ranked.Figure.unit}
			for _, b := range r.Brokers {
				cell := noValue
				if i := s.entrant(b.Name); i >= 0 {
					cell = medianCell(s.Brokers[i], ranked.standings[i])
				}
				row = append(row, cell)
			}
			rows = append(rows, append(append(row, cmp.Or(ranked.BestPeer, noValue)), verdictCells(ranked.Ratio, ranked.Bar)...))
		}
	}
	return rows
}

func (r *report) variantRows() [][]string {
	rows := [][]string{{"scenario", "variant", "figure", "change", "ratio to rota", "bar", ""}}
	for _, s := range r.Scenarios {
		for i, b := range s.Brokers {
			if !b.Variant {
				continue
			}
			for _, ranked := range s.rankings() {
				own, change := ranked.standings[i], "void"
				if own.Ratio != nil {
					change = fmt.Sprintf("%+.1f%%", (*own.Median / *ranked.standings[0].Median - 1)*100)
				}
				rows = append(rows, append([]string{s.Name, b.Name, ranked.Figure.unit, change}, verdictCells(own.Ratio, own.Bar)...))
			}
		}
	}
	return rows
}

// verdictCells are a ratio, its bar, and whether it meets that.
func verdictCells(ratio *float64, bar float64) []string {
	cells := []string{noValue, noValue, noValue}
	if ratio != nil {
		cells[0] = ratioText(*ratio)
	}
	if bar > 0 {
		cells[1] = fmt.Sprint(bar)
	}
	if ratio != nil && bar > 0 {
		cells[2] = verdict(*ratio, bar)
	}
	return cells
}

func medianCell(b *brokerReport, own standing) string {
	switch {
	case own.Median != nil:
		return number(*own.Median)
	case len(b.Runs) > 0 && len(b.results(false)) == 0:
		return "void"
	}
	return noValue
}

func (r *report) notes() string {
	var text strings.Builder
	for _, s := range r.Scenarios {
		if s.Pace != nil {
			fmt.Fprintf(&text, "%s: %s\n", s.Name, s.paceNote())
		}
		if s.Load.Spread {
			fmt.Fprintf(&text, "%s: clients are spread over all nodes\n", s.Name)
		} else if s.Load.Nodes > 1 && s.Load.Publishers > 0 {
			fmt.Fprintf(&text, "%s: %d of %d publishers send across a link\n", s.Name, s.Load.Crossing(), s.Load.Publishers)
		}
		if s.Load.Replicas > 0 {
			fmt.Fprintf(&text, "%s: each message is kept on %d of %d nodes\n", s.Name, s.Load.Replicas, s.Load.Nodes)
		}
		for _, b := range s.Brokers {
			for i, run := range b.Runs {
				if run.Void != "" {
					fmt.Fprintf(&text, "void: %s on %s, run %d: %s\n", s.Name, b.Name, i+1, run.Void)
				}
			}
		}
	}
	if len(r.NotFound) > 0 {
		fmt.Fprintf(&text, "not found on PATH: %s\n", strings.Join(r.NotFound, ", "))
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&text, "warning: %s\n", warning)
	}
	return text.String()
}

func (s *scenarioReport) paceNote() string {
	note := fmt.Sprintf("%s messages/s, where %s reached %s", number(s.Load.Rate), s.Pace.Of, number(s.Pace.TopRate))
	if s.Pace.Ratio != nil && s.Pace.Of != s.BestPeer {
		note += fmt.Sprintf("; the ratio to its p99 is %s", ratioText(*s.Pace.Ratio))
	}
	return note
}

// layOut aligns the first textColumns left and the others right. It leaves out
// columns that hold no value.
func layOut(rows [][]string, textColumns int) string {
	lines := make([]string, len(rows))
	for c := range rows[0] {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[c] != noValue }) {
			continue
		}
		width := 0
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row[c]))
		}
		if c < textColumns {
			width = -width
		}
		for i, row := range rows {
			lines[i] += fmt.Sprintf("%*s  ", width, row[c])
		}
	}
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ") + "\n"
	}
	return strings.Join(lines, "")
}
