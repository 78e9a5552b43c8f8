package bench

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Measures of text, in pixels.
const (
	lineHeight  = 17
	letterWidth = 7 // a generous mean, since the reader's fonts are not known
)

// canvas collects SVG elements. Each is placed by its top edge.
type canvas struct{ bytes.Buffer }

func (c *canvas) rect(x, y, width, height int, class string) {
	fmt.Fprintf(c, "<rect class=%q x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"2\"/>\n", class, x, y, width, height)
}

func (c *canvas) text(x, y int, class, text string) {
	const ascent = 12
	fmt.Fprintf(c, `<text class=%q x="%d" y="%d">`, class, x, y+ascent)
	_ = xml.EscapeText(c, []byte(text)) // a buffer takes everything
	c.WriteString("</text>\n")
}

// paragraph breaks text between words to fit a width, and returns where it ends.
func (c *canvas) paragraph(x, y, width int, class, text string) (bottom int) {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && textWidth(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, shorten(word, width))
		}
	}
	for _, line := range lines {
		c.text(x, y, class, line)
		y += lineHeight
	}
	return y
}

func textWidth(text string) int { return utf8.RuneCountInString(text) * letterWidth }

// shorten cuts out the middle, since paths differ at their ends.
func shorten(text string, width int) string {
	letters, fit := []rune(text), width/letterWidth
	if len(letters) <= fit {
		return text
	}
	return string(letters[:fit/2]) + "…" + string(letters[len(letters)-(fit-1)/2:])
}
