package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// A kept connection would be one more thing that an idle broker has to mind.
var adminClient = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Get returns a page of the node's admin port.
func (n *Node) Get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Admin+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := adminClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %.200q", path, response.Status, body)
	}
	return body, err
}

// Metric returns the value of a metric that has no labels.
func (n *Node) Metric(ctx context.Context, name string) (float64, error) {
	page, err := n.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("the broker has no metric %s", name)
}
