package snapshot

import (
	"encoding/gob"
	"errors"
	"io"
	"time"
)

// stamp changes whenever a file's content does, since no program can set Changed. The zero stamp matches no file.
type stamp struct {
	Inode   uint64
	Changed int64
}

// settled reports whether the file system's clock had ticked since the stamp. Until it has, another
// write could leave the stamp as it is.
func (s stamp) settled(at time.Time) bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return at.Sub(time.Unix(0, s.Changed)) > tick
}

// scannedFolder is a folder as the last scan found it, with a stamp for each entry of its list.
type scannedFolder struct {
	Path   string
	List   []byte
	Stamps []stamp
}

// entries returns none if the folder was not scanned, or comes from a damaged cache.
func (f scannedFolder) entries() []Entry {
	entries, err := decodeList(f.List)
	if err != nil || len(entries) != len(f.Stamps) {
		return nil
	}
	return entries
}

// WriteCache writes what the Scanner knows, so that another one on the same folder need not read every file.
func (s *Scanner) WriteCache(out io.Writer) error {
	encoder := gob.NewEncoder(out)
	for _, folder := range s.folders {
		if err := encoder.Encode(folder); err != nil {
			return err
		}
	}
	return nil
}

// ReadCache reads what WriteCache has written. It may be stale, which only costs time.
func (s *Scanner) ReadCache(in io.Reader) error {
	s.folders = map[string]scannedFolder{}
	decoder := gob.NewDecoder(in)
	for {
		var folder scannedFolder
		err := decoder.Decode(&folder)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		s.folders[folder.Path] = folder
	}
}
