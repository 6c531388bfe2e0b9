// Package recorded reads real provider traffic from the test cassettes of the Go module charm.land/fantasy
// (Apache-2.0), in place in the module cache. Every exchange in it succeeded.
package recorded

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

const module = "charm.land/fantasy@v0.41.2"

// Exchange is one recorded model call.
type Exchange struct {
	// Name is the cassette's path and the call's index in it.
	Name string
	// API is Anthropic, OpenAIResponses or OpenAIChat.
	API         string
	URL         string
	Request     string
	ContentType string
	Response    string
}

// Streamed reports whether the response is server-sent events.
func (e Exchange) Streamed() bool { return strings.HasPrefix(e.ContentType, "text/event-stream") }

var apis = map[string]string{"/v1/messages": "Anthropic", "/responses": "OpenAIResponses", "/chat/completions": "OpenAIChat"}

// Load returns the exchanges on the three APIs, after downloading the module if need be.
func Load(ctx context.Context) ([]Exchange, error) {
	cmd := exec.CommandContext(ctx, "go", "mod", "download", "-json", module)
	// Outside our module, so that go.sum is left alone.
	cmd.Dir = os.TempDir()
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("downloading %s: %w: %s", module, err, out)
	}
	var download struct{ Dir string }
	if err := json.Unmarshal(out, &download); err != nil {
		return nil, fmt.Errorf("locating %s: %w", module, err)
	}
	cassettes := os.DirFS(filepath.Join(download.Dir, "providertests", "testdata"))
	var all []Exchange
	err = fs.WalkDir(cassettes, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		exchanges, err := read(cassettes, path)
		all = append(all, exchanges...)
		return err
	})
	return all, err
}

func read(cassettes fs.FS, path string) ([]Exchange, error) {
	data, err := fs.ReadFile(cassettes, path)
	if err != nil {
		return nil, err
	}
	type message struct {
		URL, Body string
		Headers   http.Header
	}
	var cassette struct {
		Interactions []struct{ Request, Response message }
	}
	if err := yaml.Unmarshal(data, &cassette); err != nil {
		return nil, fmt.Errorf("cassette %s: %w", path, err)
	}
	var exchanges []Exchange
	for i, call := range cassette.Interactions {
		url, _, _ := strings.Cut(call.Request.URL, "?")
		for suffix, api := range apis {
			if strings.HasSuffix(url, suffix) {
				exchanges = append(exchanges, Exchange{
					Name: fmt.Sprintf("%s#%d", path, i), API: api, URL: call.Request.URL, Request: call.Request.Body,
					ContentType: call.Response.Headers.Get("Content-Type"), Response: call.Response.Body,
				})
			}
		}
	}
	return exchanges, nil
}
