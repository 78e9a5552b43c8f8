// Growth shows how the cost of subscriptions and retained messages grows with
// their number. It takes a real broker through each step at two sizes, and
// prints the broker's CPU time and memory at both. Arguments choose the cases.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/perf/internal/harness"
)

var (
	rota     = harness.Binary()
	dir      = flag.String("dir", os.TempDir(), "where to make the data directories; use a real disk")
	small    = flag.Int("small", 100_000, "the smaller size")
	large    = flag.Int("large", 1_000_000, "the larger size")
	runs     = flag.Int("runs", 1, "runs at each size, of which the median counts")
	patience = flag.Duration("timeout", 5*time.Minute, "limit on each run")
)

// A subject is something that a broker can have many of.
type subject struct {
	name, title string
	usual       bool // it runs unless others are named
	measure     func(ctx context.Context, m *meter, count int) error
}

var subjects = []subject{
	{"subscriptions", "Subscriptions of clean sessions", true, subscriptions{}.measure},
	{"retained", "Retained messages", true, measureRetained},
	{"persistent", "Subscriptions of persistent sessions", false, subscriptions{persistent: true}.measure},
	{"groups", "Shared subscriptions of one member", false, subscriptions{prefix: "$share/pool/"}.measure},
}

func main() { harness.MainWithArguments("growth", run) }

func run(ctx context.Context) error {
	if *small < 1 || *large < *small || *runs < 1 {
		return errors.New("-small and -runs must be 1 or more, and -large no less than -small")
	}
	chosen, err := choose(flag.Args())
	for i := 0; i < len(chosen) && err == nil; i++ {
		if i > 0 {
			fmt.Println()
		}
		err = compare(ctx, chosen[i])
	}
	return err
}

func choose(names []string) (chosen []subject, err error) {
	var all []string
	for _, s := range subjects {
		if all = append(all, s.name); slices.Contains(names, s.name) || len(names) == 0 && s.usual {
			chosen = append(chosen, s)
		}
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("no case %q: give the flags first, and then any of %s", name, strings.Join(all, ", "))
		}
	}
	return chosen, nil
}

// compare lets the sizes take turns, so that the machine's drift favors neither.
func compare(ctx context.Context, s subject) error {
	var results [2][][]figure // by size and run
	for range *runs {
		for i, count := range []int{*small, *large} {
			figures, err := measure(ctx, s, count)
			if err != nil {
				return fmt.Errorf("%s, %d: %w", s.name, count, err)
			}
			results[i] = append(results[i], figures)
		}
	}
	fmt.Printf("%-44s %10d %10d %7.1f times\n", s.title, *small, *large, float64(*large)/float64(*small))
	for row, f := range results[0][0] {
		less, more := median(results[0], row), median(results[1], row)
		fmt.Printf("  %-42s %10.1f %10.1f %7.1f\n", f.name, less, more, more/less)
	}
	return nil
}

func median(runs [][]figure, row int) float64 {
	var values []float64
	for _, figures := range runs {
		values = append(values, figures[row].value)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
