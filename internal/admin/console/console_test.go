package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(path, etag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(response, request)
	return response
}

func TestEveryFileHasATypeAndATagOfItsOwn(t *testing.T) {
	otherTag := `"none"`
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := strings.TrimPrefix(name, "static")
		first := get(path, otherTag)
		if first.Code != http.StatusOK || first.Header().Get("Content-Type") == "" {
			t.Errorf("%s: %d, %v", path, first.Code, first.Header())
		}
		otherTag = first.Header().Get("ETag")
		if again := get(path, otherTag); again.Code != http.StatusNotModified {
			t.Errorf("%s with its own tag: %d", path, again.Code)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyFilesAreServed(t *testing.T) {
	for path, want := range map[string]int{
		"/": 200, "/pages": 404, "/pages/": 404, "/missing.js": 404, "/../console.go": 404, "//app.js": 404,
	} {
		if got := get(path, "").Code; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
}
