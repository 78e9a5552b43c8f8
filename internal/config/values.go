package config

import (
	"errors"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"time"
)

// SyncMode is the interval between syncs to disk, or SyncAlways.
type SyncMode time.Duration

// SyncAlways syncs before each acknowledgement.
const SyncAlways SyncMode = 0

var errSyncMode = errors.New("want always, or an interval such as 100ms")

func (m SyncMode) String() string {
	if m == SyncAlways {
		return "always"
	}
	return time.Duration(m).String()
}

func parseSyncMode(text string) (SyncMode, error) {
	if strings.EqualFold(text, "always") {
		return SyncAlways, nil
	}
	interval, err := parseDuration(text)
	if err != nil {
		return 0, errSyncMode
	}
	return SyncMode(interval), nil
}

// LogFormat is the layout of log lines.
type LogFormat string

// The log formats.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

func parseLogLevel(text string) (slog.Level, error) {
	switch strings.ToLower(text) {
	case "debug":
		return slog.LevelDebug, nil
	case "info":
		return slog.LevelInfo, nil
	case "warn", "warning":
		return slog.LevelWarn, nil
	case "error":
		return slog.LevelError, nil
	}
	return 0, errors.New("want debug, info, warn or error")
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("want true or false")
}

// parseCount stops at 32 bits, so that users of a count can narrow it safely.
func parseCount(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		return 0, errors.New("the number is out of range")
	}
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	return int(n), nil
}

// parseDuration reads Go's durations, and whole days too.
func parseDuration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	number, unit := splitUnit(text)
	if days, err := strconv.ParseInt(number, 10, 64); err == nil && unit == "d" && days <= int64(math.MaxInt64/day) {
		return time.Duration(days) * day, nil
	}
	d, err := time.ParseDuration(number + unit)
	if err != nil {
		return 0, errors.New("want a duration with a unit, such as 500ms, 10s, 5m, 2h or 7d")
	}
	return d, nil
}

// splitUnit cuts text after its leading digits and points, and drops any space at the cut.
func splitUnit(text string) (number, unit string) {
	unit = strings.TrimLeft(text, "0123456789.")
	return text[:len(text)-len(unit)], strings.TrimSpace(unit)
}

// splitList cuts text at its commas, and drops spaces and empty items.
func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
