package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth   = 900
	chartMargin  = 16
	panelPadding = 12
	rowHeight    = 21
	barHeight    = 14
	nameWidthMax = 24 * letterWidth
)

// The chart brings its own background, so it is readable on any page, whichever
// scheme the browser picks.
const chartStyle = `<style>
text { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 14px; font-weight: 600 } .right { text-anchor: end } .verdict { font-weight: 600 }
.page { fill: #fff } .panel { fill: #f6f8fa; stroke: #d1d9e0 } .note { fill: #59636e } .missed { fill: #b3261e }
.first { fill: #0b63ce } .variant { fill: #7db3f0 } .peer { fill: #8b949e }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .page { fill: #0d1117 } .panel { fill: #161b22; stroke: #3d444d } .note { fill: #9da7b3 } .missed { fill: #ff8a80 }
  .first { fill: #58a6ff } .variant { fill: #2f65a3 } .peer { fill: #6e7681 }
}
</style>
`

// checkChartPath finds out whether a chart could be saved, and leaves the file as it is.
func checkChartPath(path string) error {
	if path == "" {
		return nil
	}
	if !strings.EqualFold(filepath.Ext(path), ".svg") {
		return fmt.Errorf("--chart draws SVG, so %q must end in .svg", path)
	}
	_, absent := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err == nil {
		err = file.Close()
	}
	if err == nil && errors.Is(absent, fs.ErrNotExist) {
		err = os.Remove(path)
	}
	if err != nil {
		return fmt.Errorf("--chart: %w", err)
	}
	return nil
}

func (r *report) saveChart(path string) error {
	if err := os.WriteFile(path, r.chart(), 0o666); err != nil {
		return fmt.Errorf("--chart: %w", err)
	}
	return nil
}

// chart draws the report's heading, and under it the panels, two abreast.
func (r *report) chart() []byte {
	var body canvas
	y := chartMargin
	for line := range strings.Lines(r.heading()) {
		y = body.paragraph(chartMargin, y, chartWidth-2*chartMargin, "note", line)
	}
	for _, warning := range r.Warnings {
		y = body.paragraph(chartMargin, y, chartWidth-2*chartMargin, "missed", "warning: "+warning)
	}
	y += panelPadding

	panels := r.panels()
	columns := min(len(panels), 2)
	width := (chartWidth-chartMargin)/columns - chartMargin
	for row := range slices.Chunk(panels, columns) {
		var contents canvas
		bottom := y
		for i, p := range row {
			bottom = max(bottom, p.draw(&contents, chartMargin+i*(width+chartMargin)+panelPadding, y+panelPadding, width-2*panelPadding))
		}
		bottom += panelPadding
		for i := range row {
			body.rect(chartMargin+i*(width+chartMargin), y, width, bottom-y, "panel")
		}
		body.Write(contents.Bytes())
		y = bottom + chartMargin
	}

	var svg canvas
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`, chartWidth, y)
	svg.WriteString("\n<title>rota bench</title>\n" + chartStyle)
	svg.rect(0, 0, chartWidth, y, "page")
	return slices.Concat(svg.Bytes(), body.Bytes(), []byte("</svg>\n"))
}

// panel is one ranking of one scenario.
type panel struct {
	of *scenarioReport
	*ranking
}

func (r *report) panels() (panels []panel) {
	for _, s := range r.Scenarios {
		rankings := s.rankings()
		if s.Rate != nil && s.standings[0].Median == nil && s.Rate.standings[0].Median != nil {
			rankings = rankings[1:] // the broker's CPU time is not known
		}
		for _, ranked := range rankings {
			panels = append(panels, panel{s, ranked})
		}
	}
	return panels
}

// draw returns where the panel's contents end.
func (p panel) draw(c *canvas, x, y, width int) (bottom int) {
	better := "lower"
	if p.Figure.moreIsBetter {
		better = "higher"
	}
	c.text(x, y, "title", p.of.Name)
	c.text(x+width, y, "right", fmt.Sprintf("%s, %s is better", p.Figure.unit, better))
	y = c.paragraph(x, y+lineHeight+2, width, "note", p.describeLoad())
	y = p.drawBars(c, x, y+panelPadding/2, width) + panelPadding/3

	ratio := func(text string, ratio *float64, bar float64) {
		if ratio == nil {
			return
		}
		class := "verdict"
		if text += ": " + ratioText(*ratio); bar > 0 {
			text += fmt.Sprintf(" (bar %v, %s)", bar, verdict(*ratio, bar))
			class += " " + verdict(*ratio, bar)
		}
		y = c.paragraph(x, y, width, class, text)
	}
	ratio("Ratio to the best peer, "+p.BestPeer, p.Ratio, p.Bar)
	for i, b := range p.of.Brokers {
		ratio("Ratio of "+b.Name+" to rota", p.standings[i].Ratio, p.standings[i].Bar)
	}
	return y
}

func (p panel) describeLoad() string {
	l := p.of.Load
	if l.Publishers == 0 {
		return grouped(int64(l.Subscribers)) + " idle subscribers"
	}
	text := fmt.Sprintf("%s → %s", grouped(int64(l.Publishers)), grouped(int64(l.Subscribers)))
	if l.Group > 0 {
		text += " shared"
	}
	text += fmt.Sprintf(", QoS %d, %v", l.QoS, payloadSize(l.Payload))
	if l.Persistent {
		text += ", persistent"
	}
	if idle := l.IdleFilters + l.IdleGlobs; idle > 0 {
		text += fmt.Sprintf(", %s idle filters", grouped(int64(idle)))
	}
	if l.Churn > 0 {
		text += fmt.Sprintf(", %s subscribes/s", grouped(int64(l.Churn)))
	}
	if p.of.Pace != nil {
		text += ", " + p.of.paceNote()
	} else if l.Rate > 0 {
		text += fmt.Sprintf(", %s messages/s", number(l.Rate))
	}
	return text
}

// drawBars uses a linear scale from zero, on which the largest value fills the panel.
func (p panel) drawBars(c *canvas, x, y, width int) (bottom int) {
	var largest float64
	var nameWidth, valueWidth int
	for i, b := range p.of.Brokers {
		if value := p.standings[i].Median; value != nil {
			largest = max(largest, *value)
		}
		nameWidth = min(max(nameWidth, textWidth(b.Name)), nameWidthMax)
		valueWidth = max(valueWidth, textWidth(medianCell(b, p.standings[i])))
	}
	start, room := x+nameWidth+letterWidth, width-nameWidth-valueWidth-2*letterWidth
	for i, b := range p.of.Brokers {
		class, end := "peer", start
		if i == 0 {
			class = "first"
		} else if b.Variant {
			class = "variant"
		}
		c.text(x, y, "name", shorten(b.Name, nameWidth))
		if value := p.standings[i].Median; value != nil && *value > 0 {
			length := max(int(*value/largest*float64(room)+0.5), 1)
			c.rect(start, y+1, length, barHeight, class)
			end += length + letterWidth
		}
		c.text(end, y, "value", medianCell(b, p.standings[i]))
		y += rowHeight
	}
	return y
}
