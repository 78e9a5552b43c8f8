package admin

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type parameter struct {
	Name, In string
	Ref      string `yaml:"$ref"`
}

// The end-to-end tests hold the file to the replies.
func TestOpenAPIHasExactlyTheRoutesAndTheirParameters(t *testing.T) {
	s := start(t)
	s.SetReady(struct{ Backend }{})
	var file struct {
		Paths      map[string]map[string]yaml.Node
		Components struct{ Parameters map[string]parameter }
	}
	if err := yaml.Unmarshal(request(s, get, "/api/v1/openapi.yaml").Body.Bytes(), &file); err != nil {
		t.Fatal(err)
	}
	described := map[string][]string{}
	for path, item := range file.Paths {
		delete(item, "parameters")
		for method, node := range item {
			var operation struct{ Parameters []parameter }
			if err := node.Decode(&operation); err != nil {
				t.Fatal(err)
			}
			var names []string
			for _, p := range operation.Parameters {
				if p.Ref != "" {
					p = file.Components.Parameters[strings.TrimPrefix(p.Ref, "#/components/parameters/")]
				}
				if p.In == "query" {
					names = append(names, p.Name)
				}
			}
			described[strings.ToUpper(method)+" "+path] = names
		}
	}
	takes := regexp.MustCompile(`this route takes ([A-Z][\w, ]*)`)
	for _, rt := range s.apiRoutes(nil) {
		operation := rt.method + " " + strings.ReplaceAll(rt.pattern, "...", "")
		want, found := described[operation]
		if delete(described, operation); !found {
			t.Errorf("the file lacks %s", operation)
		}
		var got []string
		if reply := request(s, rt.method, rt.pattern+"?Unknown"); reply.Code == http.StatusBadRequest {
			if match := takes.FindStringSubmatch(reply.Body.String()); match != nil {
				got = strings.Split(match[1], ", ")
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s takes %q, but the file says %q", operation, got, want)
		}
	}
	for operation := range described {
		t.Errorf("no route serves %s", operation)
	}
}
