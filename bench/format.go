package bench

import (
	"fmt"
	"math"
	"strconv"
)

func percent(fraction float64) string { return fmt.Sprintf("%.0f%%", fraction*100) }

func number(value float64) string {
	if math.Abs(value) < 100 {
		return fmt.Sprintf("%.1f", value)
	}
	return grouped(int64(math.Round(value)))
}

func grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for at := len(text) - 3; at > 0 && text[at-1] != '-'; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

// ratioText rounds down, so that a miss never reads like the bar.
func ratioText(ratio float64) string { return fmt.Sprintf("%.2f", math.Floor(ratio*100)/100) }

func verdict(ratio, bar float64) string {
	if ratio >= bar {
		return "met"
	}
	return "missed"
}
