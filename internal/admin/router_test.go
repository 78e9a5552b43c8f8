package admin

import (
	"net/http/httptest"
	"testing"
)

func TestNamesReachHandlersUncleaned(t *testing.T) {
	rt := route{method: remove, pattern: "/s/{Owner}/{Name...}"}
	for path, want := range map[string][2]string{
		"/s/__SharedM//n/a//b/./../+": {"__SharedM", "/n/a//b/./../+"},
		"/s/c/a/%23":                  {"c", "a/#"},
		"/s/c/a/#":                    {"c", "a/#"},
		"/s/c%2Fd/100%25/":            {"c/d", "100%/"},
		"/s/c%2Fd/é%2520":             {"c/d", "é%20"},
		"/s/c/":                       {},
		"/s//n":                       {},
		"/s/c":                        {},
	} {
		r := httptest.NewRequest(remove, path, nil)
		var got [2]string
		if rt.match(r) {
			got = [2]string{r.PathValue("Owner"), r.PathValue("Name")}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
