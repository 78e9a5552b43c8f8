package rig

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

var httpClient = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Get fetches a path from the admin port.
func (b *Broker) Get(path string) (status int, body string) {
	b.t.Helper()
	return b.API(http.MethodGet, path, "")
}

// API sends a request to the admin port. The path goes as it is written.
func (b *Broker) API(method, path, body string) (status int, reply string) {
	b.t.Helper()
	request, err := http.NewRequest(method, "http://"+b.Admin+path, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	if b.AdminUser != "" {
		request.SetBasicAuth(b.AdminUser, b.AdminPassword)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// MustAPI is API for a request that must succeed. It decodes the reply into
// result, unless that is nil.
func (b *Broker) MustAPI(method, path, body string, result any) {
	b.t.Helper()
	status, reply := b.API(method, path, body)
	if status != http.StatusOK {
		b.t.Fatalf("%s %s answered %d: %s", method, path, status, reply)
	}
	if result != nil {
		if err := json.Unmarshal([]byte(reply), result); err != nil {
			b.t.Fatalf("%s %s: %v in %s", method, path, err, reply)
		}
	}
}
