package config

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"
)

// Setting describes one field of Settings, as its tags declare it.
type Setting struct {
	Key     string // in the TOML file
	Default string
	Help    string
	Zero    string // what 0 means, if it is special
	Live    bool   // a reload applies it

	form           string
	min, max, step string
	index          int
	typ            reflect.Type
}

// All lists the settings in the order of their declaration.
func All() []Setting {
	var all []Setting
	for field := range reflect.TypeFor[Settings]().Fields() {
		if field.Anonymous {
			continue
		}
		tag := field.Tag.Get
		_, live := field.Tag.Lookup("live")
		all = append(all, Setting{
			Key: tag("key"), Default: tag("default"), Help: tag("help"), Zero: tag("zero"), Live: live,
			form: tag("form"), min: tag("min"), max: tag("max"), step: tag("step"),
			index: field.Index[0], typ: field.Type,
		})
	}
	return all
}

// Flag is the setting's name on the command line, without the dashes in front.
func (s Setting) Flag() string { return strings.ReplaceAll(s.Key, "_", "-") }

// Variable is the setting's name in the environment.
func (s Setting) Variable() string { return "ROTA_" + strings.ToUpper(s.Key) }

// IsSwitch reports whether the flag stands alone, without a value.
func (s Setting) IsSwitch() bool { return s.typ.Kind() == reflect.Bool }

func (s Setting) isPath() bool { return strings.Contains(s.form, "PATH") }

// Range says in words which numbers are allowed. It is empty for other kinds of value.
func (s Setting) Range() string {
	var text string
	switch {
	case s.min == "":
		return ""
	case s.max == "":
		text = "at least " + s.min
	default:
		text = s.min + " to " + s.max
	}
	if s.step != "" {
		text += " in steps of " + s.step
	}
	if s.Zero != "" {
		text += ", or 0 for " + s.Zero
	}
	return text
}

func (s Setting) field(of *Settings) reflect.Value { return reflect.ValueOf(of).Elem().Field(s.index) }

// assign parses and checks text, and stores it if it is good.
func (s Setting) assign(to *Settings, text string) error {
	value, err := s.parse(strings.TrimSpace(text))
	if err == nil {
		err = s.check(value)
	}
	if err != nil {
		return fmt.Errorf("bad value %q: %w", text, err)
	}
	s.field(to).Set(value)
	return nil
}

func (s Setting) parse(text string) (reflect.Value, error) {
	var value any
	var err error
	switch reflect.Zero(s.typ).Interface().(type) {
	case string:
		value = text
	case []string:
		value = splitList(text)
	case bool:
		value, err = parseSwitch(text)
	case int:
		value, err = parseCount(text)
	case Size:
		value, err = ParseSize(text)
	case time.Duration:
		value, err = parseDuration(text)
	case SyncMode:
		value, err = parseSyncMode(text)
	case Replicas:
		value, err = parseReplicas(text)
	case slog.Level:
		value, err = parseLogLevel(text)
	case LogFormat:
		value = LogFormat(strings.ToLower(text))
	case Discovery:
		value = Discovery(strings.ToLower(text))
	case GroupRouting:
		value = GroupRouting(strings.ToLower(text))
	default:
		panic("config: no parser for " + s.typ.String())
	}
	return reflect.ValueOf(value), err
}

// mustParse is for text that comes from a tag.
func (s Setting) mustParse(text string) reflect.Value {
	value, err := s.parse(text)
	if err != nil {
		panic(fmt.Sprintf("config: tag %q of %s: %v", text, s.Key, err))
	}
	return value
}

func (s Setting) check(value reflect.Value) error {
	switch v := value.Interface().(type) {
	case string:
		switch {
		case v == "" && s.form[0] == '[':
		case strings.Contains(s.form, "ADDR"):
			return checkAddress(v)
		case v == "":
			return errors.New("it cannot be empty")
		case strings.Contains(s.form, "NAME"):
			return checkClusterName(v)
		}
	case []string:
		switch s.form {
		case "HOSTS":
			return checkEach(v, checkHost)
		case "ADDRS":
			return checkEach(v, checkSeed)
		}
		return checkEach(v, checkOrigin)
	case LogFormat:
		if v != LogText && v != LogJSON {
			return errors.New("want text or json")
		}
	case Discovery:
		if v != DiscoverOff && v != DiscoverMulticast {
			return errors.New("want off or multicast")
		}
	case GroupRouting:
		if v != RouteLocalFirst && v != RouteRoundRobin && v != RouteLocal {
			return errors.New("want local-first, round-robin or local")
		}
	case Replicas:
		if v != AllReplicas && (v < 1 || v > maxReplicas) {
			return errReplicas
		}
	case SyncMode:
		if v < 0 {
			return errSyncMode
		}
	}
	if s.min != "" && !s.inRange(value.Int()) {
		return errors.New("want " + s.Range())
	}
	return nil
}

func (s Setting) inRange(n int64) bool {
	if n == 0 && s.Zero != "" {
		return true
	}
	return n >= s.mustParse(s.min).Int() &&
		(s.max == "" || n <= s.mustParse(s.max).Int()) &&
		(s.step == "" || n%s.mustParse(s.step).Int() == 0)
}
