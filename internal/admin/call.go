package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/quietlog"
)

const maxBodyBytes = 1 << 20

// A call is one request to the API.
type call struct {
	*http.Request
	server  *Server
	backend Backend
	nodes   *nodes // nil if the call is for this node alone
	query   url.Values
	invalid error // the first bad parameter that was read
}

type handler = func(*call) (any, error)

func (s *Server) on(method, pattern string, handle handler, parameters ...string) route {
	return route{method: method, pattern: pattern, handler: s.answer(handle, parameters)}
}

// answer turns a handler's result into a JSON reply, and logs each change.
func (s *Server) answer(handle handler, parameters []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, err := s.newCall(r, parameters)
		if err != nil {
			writeError(w, err)
			return
		}
		result, err := handle(c)
		// A purge may take longer than the server allows a reply.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
		if err != nil {
			writeError(w, err)
			return
		}
		if r.Method != get && r.Method != http.MethodHead {
			s.logChange(r)
		}
		writeJSON(w, http.StatusOK, result)
	}
}

func (s *Server) logChange(r *http.Request) {
	log := s.log
	if user, _, _ := r.BasicAuth(); s.guard.Load().Login != nil {
		log = log.With("user", user)
	}
	log.Info("changed through the admin API", "method", r.Method, "path", quietlog.Clip(r.URL.RequestURI()), "from", r.RemoteAddr)
}

func (s *Server) newCall(r *http.Request, parameters []string) (*call, error) {
	backend := s.backend.Load()
	if backend == nil {
		return nil, errNotReady
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, api.Errorf(api.BadRoute, "the query is malformed: %v", err)
	}
	// An unescaped ? in a name would otherwise cut it short, and hit another subscription.
	if r.URL.ForceQuery && r.Method == remove {
		return nil, api.Errorf(api.BadRoute, "the path ends in ?; in a name, write that as %%3F")
	}
	for name := range query {
		switch {
		case len(parameters) == 0:
			return nil, api.Errorf(api.BadName, "unknown parameter %.100q; this route takes none, and a ? in a name is written %%3F", name)
		case !slices.Contains(parameters, name):
			return nil, api.Errorf(api.BadName, "unknown parameter %.100q; this route takes %s", name, strings.Join(parameters, ", "))
		}
	}
	return &call{Request: r, server: s, backend: *backend, nodes: s.nodes.Load(), query: query}, nil
}

func (c *call) badParameter(name, want string) {
	if c.invalid == nil {
		c.invalid = api.Errorf(api.BadValue, "%s is %.100q; want %s", name, c.query.Get(name), want)
	}
}

func (c *call) number(name string, fallback, least, most int) int {
	if c.query.Get(name) == "" {
		return fallback
	}
	n, err := strconv.Atoi(c.query.Get(name))
	if err != nil || n < least || n > most {
		c.badParameter(name, "a number from "+strconv.Itoa(least)+" to "+strconv.Itoa(most))
		return fallback
	}
	return n
}

// choose returns what the parameter's value, in any case, stands for.
func choose[T any](c *call, name string, fallback T, choices map[string]T) T {
	given := c.query.Get(name)
	if given == "" {
		return fallback
	}
	var words []string
	for word, choice := range choices {
		if strings.EqualFold(word, given) {
			return choice
		}
		words = append(words, word)
	}
	slices.Sort(words)
	c.badParameter(name, "one of "+strings.Join(words, ", "))
	return fallback
}

func (c *call) flag(name string) bool {
	return choose(c, name, false, map[string]bool{"true": true, "false": false})
}

// body returns the request's JSON. The type that curl -d gives is let through,
// since a web form of that type cannot spell JSON; one of type text/plain can.
func (c *call) body() ([]byte, error) {
	if kind, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); kind == "text/plain" || kind == "multipart/form-data" {
		return nil, api.Errorf(api.BadBody, "send the body as application/json, not %s", kind)
	}
	data, err := io.ReadAll(io.LimitReader(c.Body, maxBodyBytes+1))
	switch {
	case err != nil:
		return nil, api.Errorf(api.BadBody, "reading the body: %v", err)
	case len(data) > maxBodyBytes:
		return nil, api.Errorf(api.TooLarge, "the body is over 1 MiB")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, api.Errorf(api.BadBody, "the body is not JSON: %v", err)
	}
	return data, nil
}

// done is the reply to a change.
func done(message string, warnings []string, err error) (any, error) {
	return api.Outcome{Version: api.Version, Code: api.Success, Message: message, Warnings: warnings}, err
}

func writeError(w http.ResponseWriter, err error) {
	code := cmp.Or(codeOf(err), api.Internal)
	if code == api.NotAuthenticated {
		w.Header().Set("WWW-Authenticate", `Basic realm="Rota", charset="UTF-8"`)
	}
	writeJSON(w, code.Status(), api.Outcome{Version: api.Version, Code: code, Message: err.Error()})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}
