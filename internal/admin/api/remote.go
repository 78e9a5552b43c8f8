package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

const maxReplyBytes = 256 << 20

// A Remote calls the API of a running broker.
type Remote struct {
	URL            string // scheme, host and port
	User, Password string
	HTTP           *http.Client
}

// Call sends body, unless it is nil, and decodes the reply into result. A
// refusal is an *Error.
func (r *Remote) Call(ctx context.Context, method, path string, query url.Values, body, result any) error {
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, r.URL+path, &sent)
	if err != nil {
		return err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Content-Type", "application/json")
	if r.User != "" {
		request.SetBasicAuth(r.User, r.Password)
	}
	response, err := r.HTTP.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("no answer from the admin port at %s: %w", r.URL, urlErr.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return fmt.Errorf("reading the reply of %s: %w", r.URL, err)
	}
	var refusal Outcome
	switch {
	case response.StatusCode == http.StatusOK && json.Unmarshal(reply, result) == nil:
		return nil
	case json.Unmarshal(reply, &refusal) == nil && refusal.Code != "":
		return &Error{refusal.Code, refusal.Message}
	}
	return fmt.Errorf("%s does not answer like Rota's admin port: %s: %.200s", r.URL, response.Status, reply)
}
