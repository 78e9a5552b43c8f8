package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A location leads to a value by keys and array indexes.
type location []string

func (l location) then(step ...string) location { return slices.Concat(l, step) }
func (l location) key() string                  { return strings.Join(l, "\x00") }

// lines holds the first line of each location in a document, by its key.
type lines map[string]int

// of falls back on the nearest table around a value that is missing.
func (ls lines) of(at location) int {
	for ; len(at) > 0; at = at[:len(at)-1] {
		if line, found := ls[at.key()]; found {
			return line
		}
	}
	return 1
}

type lineFinder struct {
	lines  lines
	starts []int          // the offset of each line
	counts map[string]int // of the tables in each array so far
}

// findLines takes valid TOML.
func findLines(text string) lines {
	f := lineFinder{lines: lines{}, counts: map[string]int{}}
	offset := 0
	for line := range strings.Lines(text) {
		f.starts, offset = append(f.starts, offset), offset+len(line)
	}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	var table location
	for parser.NextExpression() {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.KeyValue:
			f.keyValue(table, expression)
		case unstable.Table:
			table, _ = f.keys(nil, expression)
		case unstable.ArrayTable:
			array, line := f.keys(nil, expression)
			table = array.then(strconv.Itoa(f.counts[array.key()]))
			f.counts[array.key()]++
			f.lines[table.key()] = line
		}
	}
	return f.lines
}

// keys notes each part of a dotted key.
func (f lineFinder) keys(at location, node *unstable.Node) (_ location, line int) {
	for it := node.Key(); it.Next(); {
		if count := f.counts[at.key()]; count > 0 { // a heading goes on in the array's last table
			at = at.then(strconv.Itoa(count - 1))
		}
		at = at.then(string(it.Node().Data))
		line, _ = slices.BinarySearch(f.starts, int(it.Node().Raw.Offset)+1)
		for n := range at {
			if key := at[:n+1].key(); f.lines[key] == 0 {
				f.lines[key] = line
			}
		}
	}
	return at, line
}

func (f lineFinder) keyValue(table location, node *unstable.Node) {
	at, _ := f.keys(table, node)
	f.value(at, node.Value())
}

func (f lineFinder) value(at location, node *unstable.Node) {
	for i, it := 0, node.Children(); it.Next(); i++ {
		if child := it.Node(); child.Kind == unstable.KeyValue {
			f.keyValue(at, child)
		} else {
			f.value(at.then(strconv.Itoa(i)), child)
		}
	}
}
