package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// A describedRoute is an operation of the OpenAPI file, with its replies by status.
type describedRoute struct {
	request *regexp.Regexp
	replies map[string]*jsonschema.Schema
}

var describedRoutes = sync.OnceValues(func() ([]describedRoute, error) {
	text, err := os.ReadFile("../admin/openapi.yaml")
	if err != nil {
		return nil, err
	}
	var file map[string]any
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	if err := compiler.AddResource("urn:rota:api", file); err != nil {
		return nil, err
	}
	var routes []describedRoute
	for path, item := range file["paths"].(map[string]any) {
		pattern := regexp.MustCompile(`\{(SubName|Name|ClientID)\}$`).ReplaceAllString(path, ".+")
		pattern = regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern, "[^/]+")
		for method, operation := range item.(map[string]any) {
			if method == "parameters" {
				continue
			}
			route := describedRoute{regexp.MustCompile("^" + strings.ToUpper(method) + " " + pattern + "$"), map[string]*jsonschema.Schema{}}
			for status, reply := range operation.(map[string]any)["responses"].(map[string]any) {
				place, shared := reply.(map[string]any)["$ref"].(string)
				if !shared {
					place = "#/paths/" + url.PathEscape(strings.ReplaceAll(path, "/", "~1")) + "/" + method + "/responses/" + status
				}
				// A reply that is not JSON has no schema, and a test that meets it fails.
				route.replies[status], _ = compiler.Compile("urn:rota:api" + place + "/content/application~1json/schema")
			}
			routes = append(routes, route)
		}
	}
	return routes, nil
})

// An operator calls the admin API, and holds every reply to the OpenAPI file.
type operator struct {
	*rig.Broker
	t *testing.T
}

// operate starts a broker with a configuration file, in a parallel test.
func operate(t *testing.T, file string, flags ...string) operator {
	t.Helper()
	t.Parallel()
	return operator{rig.StartConfig(t, file, append([]string{"--shutdown-timeout", "200ms"}, flags...)...), t}
}

func (o operator) call(method, path, body string, wantStatus int, result any) {
	o.t.Helper()
	status, reply := o.API(method, path, body)
	if status != wantStatus {
		o.t.Fatalf("%s %s: got %d, want %d: %s", method, path, status, wantStatus, reply)
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(reply))
	if err == nil {
		err = o.schema(method, path, status).Validate(value)
	}
	if err == nil {
		err = json.Unmarshal([]byte(reply), result)
	}
	if err != nil {
		o.t.Fatalf("%s %s: %v in %s", method, path, err, reply)
	}
}

func (o operator) schema(method, path string, status int) *jsonschema.Schema {
	o.t.Helper()
	routes, err := describedRoutes()
	if err != nil {
		o.t.Fatal(err)
	}
	key := "default"
	if status == http.StatusOK {
		key = "200"
	}
	path, _, _ = strings.Cut(path, "?")
	for _, route := range routes {
		if route.request.MatchString(method+" "+path) && route.replies[key] != nil {
			return route.replies[key]
		}
	}
	o.t.Fatalf("the OpenAPI file has no schema for status %d of %s %s", status, method, path)
	return nil
}

func (o operator) get(path string, result any) {
	o.t.Helper()
	o.call(http.MethodGet, path, "", http.StatusOK, result)
}

// expect makes a request, written as "METHOD path body", and wants an outcome
// whose message or warnings hold all of parts.
func (o operator) expect(request string, status int, code api.Code, parts ...string) (outcome api.Outcome) {
	o.t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	o.call(method, path, body, status, &outcome)
	text := outcome.Message + "\n" + strings.Join(outcome.Warnings, "\n")
	if outcome.Code != code {
		o.t.Fatalf("%.200s: got %s, want %s: %s", request, outcome.Code, code, text)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			o.t.Fatalf("%.200s: want %q in: %s", request, part, text)
		}
	}
	return outcome
}

func (o operator) change(request string, warnings ...string) api.Outcome {
	o.t.Helper()
	return o.expect(request, http.StatusOK, "CWLNA6011", warnings...)
}

func (o operator) list(query string) (page api.SubscriptionPage) {
	o.t.Helper()
	o.get("/api/v1/subscriptions?"+query, &page)
	return page
}

func (o operator) expectNames(query, want string) {
	o.t.Helper()
	var names []string
	for _, s := range o.list(query).Subscriptions {
		names = append(names, s.Name)
	}
	if got := strings.Join(names, " "); got != want {
		o.t.Fatalf("subscriptions?%s: got %q, want %q", query, got, want)
	}
}

// pathOf is the path of the one subscription with that name.
func (o operator) pathOf(name string) string {
	o.t.Helper()
	page := o.list("Name=" + url.QueryEscape(name))
	if page.Total != 1 {
		o.t.Fatalf("%d subscriptions are named %q", page.Total, name)
	}
	return "/api/v1/subscriptions/" + page.Subscriptions[0].ID
}

func (o operator) detail(name string) (s api.SubscriptionDetail) {
	o.t.Helper()
	o.get(o.pathOf(name), &s)
	return s
}

func (o operator) awaitBacklog(name string, want int64) {
	o.t.Helper()
	rig.Eventually(o.t, fmt.Sprint("a backlog of ", want, " in ", name), func() bool { return o.detail(name).Backlog == want })
}

func (o operator) awaitClients(want int) {
	o.t.Helper()
	o.WaitMetric(want, "rota_clients")
}

func (o operator) warnings() string {
	o.t.Helper()
	var status struct{ Server api.ServerStatus }
	o.get("/ima/v1/service/status", &status)
	return strings.Join(status.Server.Warnings, "\n")
}

// publish sends each payload at QoS 1, from a client that then leaves.
func (o operator) publish(topic string, payloads ...string) {
	o.t.Helper()
	c := o.Raw("publisher")
	for _, payload := range payloads {
		c.Publish(rig.Message(topic, 1, payload))
	}
	c.Disconnect()
}

func (o operator) park(id string, filters ...string) {
	o.t.Helper()
	parkSession(o.Broker, rig.Persistent(rig.V5, id), 1, filters...)
}

// crash shows that what was answered is on disk.
func (o operator) crash() {
	o.t.Helper()
	o.Kill()
	o.Restart()
}

// rotaAt runs a command against the broker's admin port, and wants its status and parts of its output.
func (o operator) rotaAt(args []string, status int, parts ...string) string {
	o.t.Helper()
	cmd := rig.Command(o.t, rig.Binary(o.t), args...)
	cmd.Env = append(cmd.Env, "ROTA_ADMIN="+o.Admin, "ROTA_ADMIN_USER="+o.AdminUser, "ROTA_ADMIN_PASSWORD="+o.AdminPassword)
	result := rig.Run(o.t, cmd)
	// The width of a column is no part of the promise.
	output := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	for _, part := range append(parts, "") {
		if result.Status != status || !strings.Contains(output, part) {
			o.t.Fatalf("rota %q: want status %d and %q, got %+v", args, status, part, result)
		}
	}
	return result.Stdout
}

func (o operator) rota(line string, status int, parts ...string) string {
	o.t.Helper()
	return o.rotaAt(strings.Fields(line), status, parts...)
}
