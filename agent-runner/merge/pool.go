package merge

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"belay.dev/belay/internal/snapshot"
)

// pool has the objects of all the versions of a repository that merges have met. It lasts from one merge to the next,
// and so does what has been worked out about them.
type pool struct {
	dir    string
	sha256 bool
	// fetched has the content of each file and folder under objects/, by path.
	fetched map[string]snapshot.ID
	// trees has the entries of Git trees by their ids, and blobs the id of each content without conversion.
	trees map[string]gitTree
	blobs map[snapshot.ID]string
	// built and converted have the results of repository.tree and repository.convert, and ignored of check-ignore.
	built     map[builtKey]string
	converted map[convertedKey]string
	ignored   map[ignoredKey]bool
}

// poolFor returns the pool of the repository whose Git folder is at a path.
func (m *Merger) poolFor(gitDir string, sha256 bool) (*pool, error) {
	key := fmt.Sprint(sha256, gitDir)
	if known := m.pools[key]; known != nil {
		return known, nil
	}
	dir, err := os.MkdirTemp(m.Dir, "pool")
	if err != nil {
		return nil, err
	}
	m.pools[key] = &pool{
		dir: dir, sha256: sha256, fetched: map[string]snapshot.ID{}, trees: map[string]gitTree{},
		blobs: map[snapshot.ID]string{}, built: map[builtKey]string{}, converted: map[convertedKey]string{},
		ignored: map[ignoredKey]bool{},
	}
	for _, name := range []string{"objects", "refs", "info"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	return m.pools[key], errors.Join(err, m.pools[key].write("HEAD", "ref: refs/heads/main\n"))
}

// write sets a file of the pool's Git folder. An empty text removes it.
func (p *pool) write(name, text string) error {
	if text == "" {
		return os.RemoveAll(filepath.Join(p.dir, name))
	}
	return os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600)
}

// objectFile matches loose objects and packs. It leaves out alternates and all else that could redirect git.
var objectFile = regexp.MustCompile(`^objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(pack|idx))$`)

// fetch adds what is at a path of a stored Git folder, from objects/ down.
func (p *pool) fetch(t *trees, at string, e snapshot.Entry) error {
	if p.fetched[at] == keyOf(e) {
		return nil
	}
	p.fetched[at] = keyOf(e)
	if isFile(e) && objectFile.MatchString(at) {
		local := filepath.Join(p.dir, at)
		// Git makes its own objects read-only.
		return errors.Join(os.RemoveAll(local), t.fetch(e, local))
	}
	entries, err := t.list(e)
	if err != nil {
		return err
	}
	for _, child := range entries {
		if err := p.fetch(t, path.Join(at, child.Name), child); err != nil {
			return err
		}
	}
	return nil
}

func (p *pool) newHash() hash.Hash {
	if p.sha256 {
		return sha256.New()
	}
	return sha1.New()
}

// hash returns the id of an object, and also writes the object out.
func (p *pool) hash(kind string, size int64, content io.Reader, also io.Writer) (string, error) {
	sum := p.newHash()
	out := io.MultiWriter(sum, also)
	if _, err := fmt.Fprintf(out, "%s %d\x00", kind, size); err != nil {
		return "", err
	}
	_, err := io.Copy(out, content)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// add writes a loose object. A run of git for each would take longer than all the rest of a merge.
func (p *pool) add(kind string, size int64, content io.Reader) (string, error) {
	file, err := os.CreateTemp(p.dir, "object")
	if err != nil {
		return "", err
	}
	buffer := bufio.NewWriter(file)
	compressor, _ := zlib.NewWriterLevel(buffer, zlib.BestSpeed) // The level is a valid one.
	id, err := p.hash(kind, size, content, compressor)
	if err := errors.Join(err, compressor.Close(), buffer.Flush(), file.Close()); err != nil {
		return "", err
	}
	folder := filepath.Join(p.dir, "objects", id[:2])
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return id, os.Rename(file.Name(), filepath.Join(folder, id[2:]))
}

func (p *pool) addBytes(kind string, content []byte) (string, error) {
	return p.add(kind, int64(len(content)), bytes.NewReader(content))
}
