// Package argtext has kong take string arguments as they were typed.
package argtext

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/alecthomas/kong"
)

// Verbatim keeps the bytes of a payload, a password or a path, which kong's own
// decoder replaces if they are not UTF-8.
func Verbatim() kong.Option { return kong.KindMapper(reflect.String, kong.MapperFunc(decode)) }

func decode(ctx *kong.DecodeContext, target reflect.Value) error {
	token := ctx.Scan.Pop()
	if token.IsEOL() {
		return errors.New("a value is missing")
	}
	target.SetString(fmt.Sprint(token.Value))
	return nil
}
