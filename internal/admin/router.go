package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// A route serves the requests that fit its pattern, in which {Name} stands for
// one segment of the path and {Name...} for all that is left.
type route struct {
	method, pattern string
	handler         http.HandlerFunc
	public          bool // served to anyone who can reach the port
}

// match compares the path as it was sent, and sets the request's path values.
// http.ServeMux would clean the path, and names in it may hold "//" or "..".
func (rt route) match(r *http.Request) bool {
	if r.Method != rt.method && (r.Method != http.MethodHead || rt.method != http.MethodGet) {
		return false
	}
	path, pattern := cmp.Or(r.URL.RawPath, r.URL.EscapedPath()), rt.pattern
	for {
		literal, rest, found := strings.Cut(pattern, "{")
		if !found {
			return path == pattern || path == pattern+"/"
		}
		if path, found = strings.CutPrefix(path, literal); !found {
			return false
		}
		var name string
		name, pattern, _ = strings.Cut(rest, "}")
		name, takesAll := strings.CutSuffix(name, "...")
		end := strings.IndexByte(path, '/')
		if takesAll || end < 0 {
			end = len(path)
		}
		value, err := url.PathUnescape(path[:end])
		if err != nil || value == "" {
			return false
		}
		r.SetPathValue(name, value)
		if path = path[end:]; takesAll {
			return true
		}
	}
}
