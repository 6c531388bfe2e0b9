package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// source is the text of one file. kubectl's own reader hands on only objects, in which 3.10 is 3.1 already.
type source struct {
	name string
	text []byte
	// built is set for the output of Kustomize. Its lines are no file's, and a patch may have rewritten its numbers.
	built bool
}

// readSources reads what kubectl's -f, -R and -k name.
func readSources(ctx context.Context, files resource.FilenameOptions, stdin io.Reader) ([]source, error) {
	if files.Kustomize != "" {
		if len(files.Filenames) > 0 || files.Recursive {
			return nil, errors.New("-k cannot be used with -f or -R")
		}
		return kustomize(files.Kustomize)
	}
	var all []source
	for _, name := range files.Filenames {
		var sources []source
		var err error
		switch {
		case name == "-":
			sources, err = decode("STDIN", stdin)
		case strings.HasPrefix(name, "http://"), strings.HasPrefix(name, "https://"):
			sources, err = download(ctx, name)
		default:
			sources, err = readPattern(name, files.Recursive)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, sources...)
	}
	return all, nil
}

// decode reads UTF-8, or whatever a byte order mark announces.
func decode(name string, from io.Reader) ([]source, error) {
	text, err := io.ReadAll(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return []source{{name: name, text: text}}, nil
}

func download(ctx context.Context, url string) ([]source, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("reading %s: %s", url, response.Status)
	}
	return decode(url, response.Body)
}

// readPattern reads a file, a folder's manifests, or all that fits a pattern such as *.yaml.
func readPattern(pattern string, recursive bool) ([]source, error) {
	paths := []string{pattern}
	if _, err := os.Stat(pattern); err != nil {
		paths, _ = filepath.Glob(pattern) // A malformed pattern fits nothing.
		if len(paths) == 0 {
			return nil, fmt.Errorf("the path %q does not exist", pattern)
		}
	}
	var all []source
	for _, path := range paths {
		files, err := resource.ExpandPathsToFileVisitors(nil, path, recursive, resource.FileExtensions, nil)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			sources, err := readFile(file.(*resource.FileVisitor).Path)
			if err != nil {
				return nil, err
			}
			all = append(all, sources...)
		}
	}
	return all, nil
}

func readFile(name string) ([]source, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return decode(name, bytes.NewReader(data))
}

func kustomize(folder string) ([]source, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), folder)
	if err != nil {
		return nil, err
	}
	var sources []source
	for _, object := range built.Resources() {
		// This prints the values as they were written. AsYAML, which kubectl uses, goes through JSON.
		text, err := object.RNode.String()
		if err != nil {
			return nil, err
		}
		sources = append(sources, source{name: folder, text: []byte(text), built: true})
	}
	return sources, nil
}
