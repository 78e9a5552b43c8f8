package config

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"
)

// MaxFileSize is the most that ReadText reads.
const MaxFileSize = 16 * MiB

// ReadText returns a file as UTF-8 with LF line ends, however an editor saved it.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(MaxFileSize)+1))
	if err != nil {
		return "", err
	}
	if Size(len(data)) > MaxFileSize {
		return "", fmt.Errorf("%s is larger than %s", path, MaxFileSize)
	}

	text := string(data)
	switch {
	case len(data)%2 != 0:
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		text = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		text = decodeUTF16(data, binary.BigEndian)
	}
	if strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("%s is not text in a known encoding; save it as UTF-8", path)
	}
	text = strings.TrimLeft(text, "\uFEFF")
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

// plainSpaces replaces the no-break spaces that come with text pasted from a
// web page, except between a line's first and last quote.
func plainSpaces(text string) string {
	plain := strings.NewReplacer("\u00A0", " ").Replace
	var out strings.Builder
	for line := range strings.Lines(text) {
		first, last := max(0, strings.IndexAny(line, `"'`)), strings.LastIndexAny(line, `"'`)+1
		out.WriteString(plain(line[:first]) + line[first:last] + plain(line[last:]))
	}
	return out.String()
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
