package config

import (
	"errors"
	"math/big"
	"strconv"
	"strings"
)

// Size is a number of bytes.
type Size int64

// The binary units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// A bare K, M or G is left out, because tools disagree on whether it is binary or decimal.
var sizeUnits = map[string]Size{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": KiB, "mib": MiB, "gib": GiB, "tib": TiB,
	"ki": KiB, "mi": MiB, "gi": GiB, "ti": TiB,
}

// ParseSize reads sizes such as 4096, 512MiB, 1GB and 1.5 GiB, rounding down to whole bytes.
func ParseSize(text string) (Size, error) {
	number, unitName := splitUnit(strings.TrimSpace(text))
	unit, known := sizeUnits[strings.ToLower(unitName)]
	amount, numeric := new(big.Rat).SetString(number)
	if !known || !numeric || unit == 1 && strings.Contains(number, ".") {
		return 0, errors.New("want a size such as 4096, 64KiB, 512MiB or 1GB")
	}
	bytes := big.NewInt(int64(unit))
	bytes.Mul(bytes, amount.Num()).Quo(bytes, amount.Denom())
	if !bytes.IsInt64() {
		return 0, errors.New("the size is out of range")
	}
	if bytes.Sign() == 0 && amount.Sign() != 0 {
		return 0, errors.New("the size is less than a byte")
	}
	return Size(bytes.Int64()), nil
}

// String uses the largest binary unit that divides the size.
func (s Size) String() string {
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, larger
	}
	return strconv.FormatInt(int64(s), 10) + unit
}
