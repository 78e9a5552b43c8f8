package broker

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
)

// A page is one that a broker serves once it is in some state.
type page struct {
	url   string
	shows func(body []byte) bool // nil for any body
}

// jsonPage is served once its body, decoded, passes the check.
func jsonPage[T any](url string, check func(T) bool) page {
	return page{url, func(body []byte) bool {
		var decoded T
		return json.Unmarshal(body, &decoded) == nil && check(decoded)
	}}
}

func (p page) served(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url, nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return err == nil && response.StatusCode == http.StatusOK && (p.shows == nil || p.shows(body))
}

func allServed(ctx context.Context, pages []page) bool {
	return !slices.ContainsFunc(pages, func(page page) bool { return !page.served(ctx) })
}
