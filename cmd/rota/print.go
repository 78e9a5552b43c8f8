package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/client"
)

// print writes value as JSON, or else the table that fill makes.
func (f *remoteFlags) print(value any, fill func(*table)) error {
	if !f.JSON {
		t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
		fill(&t)
		return t.out.Flush()
	}
	var compact, indented bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if err := json.Indent(&indented, []byte(client.EscapeJSON(strings.TrimSpace(compact.String()))), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Println(&indented)
	return err
}

// printPartial prints what a cluster's nodes gave, and then fails if some gave nothing.
func (f *remoteFlags) printPartial(value any, gaps api.Gaps, fill func(*table)) error {
	if err := f.print(value, fill); err != nil {
		return err
	}
	return incomplete(gaps)
}

// incomplete keeps a script from taking part of a cluster for the whole.
func incomplete(gaps api.Gaps) error {
	if gaps.Missing == nil {
		return nil
	}
	return fmt.Errorf("this is incomplete: no answer from %s", strings.Join(gaps.Missing, ", "))
}

// A table aligns cells, and keeps their text from steering the terminal.
type table struct{ out *tabwriter.Writer }

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = client.Escape(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t.out, strings.Join(texts, "\t"))
}

// rowOn is row with a last cell for the node, if there is one.
func (t *table) rowOn(node string, cells ...any) {
	if node != "" {
		cells = append(cells, node)
	}
	t.row(cells...)
}

// nodeHeading is for rowOn, in a table whose rows have the node that nodeOf gives.
func nodeHeading[T any](rows []T, nodeOf func(T) string) string {
	if len(rows) == 0 || nodeOf(rows[0]) == "" {
		return ""
	}
	return "NODE"
}

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
