// Package textfile reads the files that people write or paste, however their editor saved them.
package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"
)

// MaxSize is the most bytes that Read reads.
const MaxSize = 16 << 20

// Read returns a file as UTF-8 with LF line ends.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxSize {
		return "", fmt.Errorf("%s is larger than %dMiB", path, MaxSize>>20)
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

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
