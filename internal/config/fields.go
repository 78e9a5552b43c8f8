package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Tables and objects are structs whose fields have a key tag. A field's other
// tags are required, longest (in characters), and oneof, the words that it takes in any case.

func keyedFields(table reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(table), func(f reflect.StructField) bool { return f.Tag.Get("key") == "" })
}

// decodeFields stores values from TOML or JSON in the struct that table points at. A nil value unsets its field.
func decodeFields(table any, values map[string]any) *fault {
	target := reflect.ValueOf(table).Elem()
	fields := keyedFields(target.Type())
	var keys []string
	for _, field := range fields {
		keys = append(keys, field.Tag.Get("key"))
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		i := slices.Index(keys, key)
		if i < 0 {
			advice := suggest(key, keys, "want one of "+strings.Join(keys, ", "))
			if _, isSetting := find(key); isSetting {
				advice = "settings go at the top of the file, before any table"
			}
			return faultAt(key, "%w %.64q; %s", ErrUnknownKey, key, advice)
		}
		if err := decodeField(target.FieldByIndex(fields[i].Index), fields[i].Tag, values[key]); err != nil {
			return badValue(key, values[key], err)
		}
	}
	for i, field := range fields {
		if _, required := field.Tag.Lookup("required"); required && target.FieldByIndex(field.Index).IsZero() {
			return missing(keys[i])
		}
	}
	return nil
}

func decodeField(field reflect.Value, tag reflect.StructTag, value any) error {
	if value == nil {
		field.SetZero()
		return nil
	}
	if field.Kind() == reflect.Slice {
		return decodeList(field, value)
	}
	if items, ok := spellList(value); ok && tag.Get("form") == "LIST" {
		value = strings.Join(items, ",")
	}
	text, ok := spell(value, field.Type())
	if !ok {
		return errors.New("wrong kind of value; want text in quotes")
	}
	text = strings.TrimSpace(text)
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	var err error
	switch to := field.Addr().Interface().(type) {
	case *string:
		*to, err = parseText(text, tag)
	case *bool:
		*to, err = parseSwitch(text)
	case *int:
		*to, err = parseCount(text)
	case *Limit:
		*to, err = parseLimit(text)
	case *time.Duration:
		*to, err = parseDuration(text)
	default:
		panic("config: no parser for " + field.Type().String())
	}
	return err
}

func decodeList(field reflect.Value, value any) error {
	items, ok := spellList(value)
	if !ok {
		return errors.New(`wrong kind of value; want a list such as ["a", "b"]`)
	}
	networks, ok := reflect.TypeAssert[*[]netip.Prefix](field.Addr())
	if !ok {
		field.Set(reflect.ValueOf(items))
		return nil
	}
	return checkEach(items, func(item string) error {
		network, err := parseNetwork(item)
		*networks = append(*networks, network)
		return err
	})
}

func parseText(text string, tag reflect.StructTag) (string, error) {
	if longest, err := strconv.Atoi(tag.Get("longest")); err == nil && utf8.RuneCountInString(text) > longest {
		return "", fmt.Errorf("want at most %d characters", longest)
	}
	if words := tag.Get("oneof"); words != "" && text != "" {
		return oneOf(text, strings.Fields(words)...)
	}
	return text, nil
}

// oneOf returns the word that text is, in any case.
func oneOf(text string, words ...string) (string, error) {
	for _, word := range words {
		if strings.EqualFold(word, text) {
			return word, nil
		}
	}
	last := len(words) - 1
	return "", fmt.Errorf("want %s or %s", strings.Join(words[:last], ", "), words[last])
}

// spell writes a single value as text, if it suits a field of the given type.
func spell(value any, field reflect.Type) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case bool, int64, json.Number:
		return fmt.Sprint(v), field.Kind() != reflect.String
	case float64:
		// The point stays, so that 1.000 is refused instead of read as 1.
		return strconv.FormatFloat(v, 'f', 3, 64), field.Kind() != reflect.String
	}
	return "", false
}

// spellList takes an array of text, or one text with commas.
func spellList(value any) (items []string, ok bool) {
	if text, ok := value.(string); ok {
		return splitList(text), true
	}
	array, ok := value.([]any)
	for _, item := range array {
		text, ok := item.(string)
		if !ok {
			return nil, false
		}
		if text = strings.TrimSpace(text); text != "" {
			items = append(items, text)
		}
	}
	return items, ok
}

// encodeFields gives the fields that are set, as JSON should show them.
func encodeFields(table any) map[string]any {
	values, source := map[string]any{}, reflect.ValueOf(table).Elem()
	for _, field := range keyedFields(source.Type()) {
		value := source.FieldByIndex(field.Index)
		if value.IsZero() {
			continue
		}
		encoded := reflect.Indirect(value).Interface()
		if limit, ok := encoded.(Limit); ok && (limit == Unlimited || field.Tag.Get("form") == "TEXT") {
			encoded = limit.String()
		}
		values[field.Tag.Get("key")] = encoded
	}
	return values
}
