package redact

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// minValue keeps values such as "true" or a port number from mangling all output.
	minValue = 6
	// minPart is the shortest line or word of a value that is a secret by itself.
	minPart = 16
)

// Secrets are the secrets of a Pod. A nil *Secrets has none.
type Secrets struct {
	mu     sync.Mutex
	values [][]byte
	used   atomic.Bool
	// dirs has, for each folder, the version that was last read.
	dirs map[string]string
}

// New returns the given values and the contents of the files in dirs, which the kubelet may update.
func New(values, dirs []string) *Secrets {
	s := &Secrets{dirs: map[string]string{}}
	for _, value := range values {
		s.add(value)
	}
	for _, dir := range dirs {
		s.read(dir)
	}
	return s
}

// Values returns the secrets as they are now, and as they were before any update.
func (s *Secrets) Values() Values {
	if s == nil {
		return Values{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for dir, seen := range s.dirs {
		if version(dir) != seen {
			s.read(dir)
		}
	}
	return Values{list: slices.Clip(s.values), used: &s.used}
}

// Used reports whether any of the secrets has been found in a text so far.
func (s *Secrets) Used() bool { return s != nil && s.used.Load() }

// Writer returns a Writer that passes redacted text on.
func (s *Secrets) Writer(to io.Writer) *Writer { return &Writer{to: to, values: s.Values} }

// version changes when the kubelet updates a folder, which it does by turning this link.
func version(dir string) string {
	target, _ := os.Readlink(filepath.Join(dir, "..data"))
	return target
}

func (s *Secrets) read(dir string) {
	s.dirs[dir] = version(dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err == nil {
			s.add(string(content))
		}
	}
}

// add takes a value in the forms that it is often printed in: whole, in JSON, line by line, and
// without a prefix such as "Bearer".
func (s *Secrets) add(value string) {
	value = strings.TrimSpace(value)
	if len(value) < minValue {
		return
	}
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	forms := []string{value, quoted.String()[1 : quoted.Len()-len("\"\n")]}
	for _, part := range slices.Concat(strings.Split(value, "\n"), strings.Fields(value)) {
		part = strings.TrimSpace(part)
		if len(part) >= minPart {
			forms = append(forms, part)
		}
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		s.values = append(s.values, []byte(form))
	}
}
