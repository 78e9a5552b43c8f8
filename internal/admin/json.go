package admin

import (
	"bytes"
	"encoding/json"

	"github.com/rotamq/rota/internal/admin/api"
)

// The order of a JSON object's members matters here: policies are tried in it.

type member struct {
	name  string
	value json.RawMessage
}

// members splits valid JSON that must be an object; what names it in errors.
func members(data []byte, what string) ([]member, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return nil, api.Errorf(api.BadBody, "%s must be a JSON object", what)
	}
	var list []member
	seen := map[string]bool{}
	for decoder.More() {
		token, _ := decoder.Token() // the data is valid, so this is a name
		next := member{name: token.(string)}
		if seen[next.name] {
			return nil, api.Errorf(api.BadBody, "%s has %.100q twice", what, next.name)
		}
		if err := decoder.Decode(&next.value); err != nil {
			return nil, err
		}
		list, seen[next.name] = append(list, next), true
	}
	return list, nil
}

type field struct {
	name  string
	value any
}

type orderedObject []field

func (o orderedObject) MarshalJSON() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	out.WriteByte('{')
	for i, f := range o {
		if i > 0 {
			out.WriteByte(',')
		}
		if err := encoder.Encode(f.name); err != nil {
			return nil, err
		}
		out.WriteByte(':')
		if err := encoder.Encode(f.value); err != nil {
			return nil, err
		}
	}
	out.WriteByte('}')
	return out.Bytes(), nil
}
