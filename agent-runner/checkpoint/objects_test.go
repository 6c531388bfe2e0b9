package checkpoint

import (
	"path/filepath"
	"testing"

	"github.com/onsi/gomega"
)

// An agent can write to the store, so no list of a folder may lead a restore out of that folder.
func FuzzParseFolder(f *testing.F) {
	for _, name := range []string{"a b", "..", ".", "a/../..", "/etc", ""} {
		f.Add(string(entry{kindFile, 0o644, empty, name}.appendTo(nil)))
	}
	f.Fuzz(func(t *testing.T, list string) {
		entries, _ := parseFolder(list)
		for _, e := range entries {
			gomega.NewWithT(t).Expect(filepath.Dir(filepath.Join("/w/folder", e.name))).To(gomega.Equal("/w/folder"))
		}
	})
}
