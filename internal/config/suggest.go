package config

import (
	"fmt"
	"strings"
)

// suggest says what to write instead of an unknown key.
func suggest(unknown string) string {
	const longestPlausible = 64
	typed := strings.ToLower(unknown[:min(len(unknown), longestPlausible)])
	best, bestDistance := "", longestPlausible
	for _, setting := range All() {
		distance := editDistance(typed, setting.Key)
		related := len(typed) > 2 && (strings.Contains(setting.Key, typed) || strings.Contains(typed, setting.Key))
		if (related || distance <= max(2, len(typed)/3)) && distance < bestDistance {
			best, bestDistance = setting.Key, distance
		}
	}
	if best == "" {
		return "rota serve --help lists the settings"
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
