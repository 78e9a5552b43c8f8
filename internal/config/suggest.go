package config

import (
	"fmt"
	"strings"
)

// suggest says which of the known keys to write instead, or else gives the fallback.
func suggest(unknown string, known []string, fallback string) string {
	const longestPlausible = 64
	typed := strings.ToLower(unknown[:min(len(unknown), longestPlausible)])
	best, bestDistance := "", longestPlausible
	for _, key := range known {
		lower := strings.ToLower(key)
		distance := editDistance(typed, lower)
		related := len(typed) > 2 && (strings.Contains(lower, typed) || strings.Contains(typed, lower))
		if (related || distance <= max(2, len(typed)/3)) && distance < bestDistance {
			best, bestDistance = key, distance
		}
	}
	if best == "" {
		return fallback
	}
	return fmt.Sprintf("did you mean %q?", best)
}

// editDistance counts the insertions, deletions and replacements between a and b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
