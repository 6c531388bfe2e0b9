package snapshot

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"time"
)

// ErrDamaged is among the causes of an error if something that a snapshot needs is missing or not as it was written.
var ErrDamaged = errors.New("the stored files are damaged")

// ID is the SHA-256 of a blob.
type ID [sha256.Size]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// ParseID reads what String has written.
func ParseID(text string) (id ID, ok bool) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(id) {
		return id, false
	}
	return ID(raw), true
}

// Chunk is a piece of content.
type Chunk struct {
	ID   ID
	Size uint32
}

// Kind says what an Entry is.
type Kind byte

// The kinds of Entry.
const (
	File   Kind = 'f'
	Folder Kind = 'd'
	Link   Kind = 'l'
	// Skipped is a path that was excluded or could not be read. A restore leaves it as it is.
	Skipped Kind = 'u'
)

// NoTime is the Modified of an entry whose time is not known.
const NoTime = math.MinInt64

// Entry is one name in a folder.
type Entry struct {
	Name string
	Kind Kind
	// Mode has the twelve bits that chmod sets.
	Mode uint32
	// Modified is in nanoseconds since 1970. Only files and folders have it.
	Modified int64
	// Target is where a link points. For a path that is Skipped but not excluded, it says why that could not be read.
	Target string
	Chunks []Chunk
}

// Size returns the length of the entry's content.
func (e Entry) Size() (size int64) {
	for _, chunk := range e.Chunks {
		size += int64(chunk.Size)
	}
	return size
}

// ModTime returns the zero time if the time is not known.
func (e Entry) ModTime() time.Time {
	if e.Modified == NoTime {
		return time.Time{}
	}
	return time.Unix(0, e.Modified)
}

// specialBits maps the bits of a Mode that Go keeps elsewhere.
var specialBits = [...]struct {
	unix uint32
	mode fs.FileMode
}{{0o4000, fs.ModeSetuid}, {0o2000, fs.ModeSetgid}, {0o1000, fs.ModeSticky}}

// FileMode returns the entry's kind and mode as package fs has them.
func (e Entry) FileMode() fs.FileMode {
	mode := fs.FileMode(e.Mode).Perm()
	for _, bit := range specialBits {
		if e.Mode&bit.unix != 0 {
			mode |= bit.mode
		}
	}
	switch e.Kind {
	case Folder:
		mode |= fs.ModeDir
	case Link:
		mode |= fs.ModeSymlink
	case Skipped:
		mode |= fs.ModeIrregular
	}
	return mode
}

// ModeOf returns the Mode for a file's mode.
func ModeOf(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for _, bit := range specialBits {
		if mode&bit.mode != 0 {
			bits |= bit.unix
		}
	}
	return bits
}

// These bound what it takes to hold one folder in memory.
const (
	maxEntries   = 500_000
	maxListBytes = 64 << 20
)

// encodeList writes entries, which must be sorted by name.
func encodeList(entries []Entry) []byte {
	var list []byte
	for _, e := range entries {
		list = e.appendTo(list)
	}
	return list
}

func (e Entry) appendTo(list []byte) []byte {
	list = append(list, byte(e.Kind))
	list = binary.AppendUvarint(list, uint64(e.Mode))
	list = binary.BigEndian.AppendUint64(list, uint64(e.Modified))
	list = appendText(list, e.Name)
	list = appendText(list, e.Target)
	list = binary.AppendUvarint(list, uint64(len(e.Chunks)))
	for _, chunk := range e.Chunks {
		list = append(list, chunk.ID[:]...)
		list = binary.AppendUvarint(list, uint64(chunk.Size))
	}
	return list
}

func appendText(list []byte, text string) []byte {
	return append(binary.AppendUvarint(list, uint64(len(text))), text...)
}

func decodeList(list []byte) ([]Entry, error) {
	var entries []Entry
	d := decoder{rest: list}
	lastName := ""
	for len(d.rest) > 0 {
		e := d.entry()
		if d.failed || len(entries) == maxEntries {
			return nil, fmt.Errorf("%w: a folder's list cannot be read", ErrDamaged)
		}
		if e.Name <= lastName || !e.valid() {
			return nil, fmt.Errorf("%w: the entry %.80q is not valid", ErrDamaged, e.Name)
		}
		entries = append(entries, e)
		lastName = e.Name
	}
	return entries, nil
}

func (e Entry) valid() bool {
	if e.Name == "" || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00") {
		return false
	}
	return e.Kind == File || e.Kind == Folder || e.Kind == Link || e.Kind == Skipped
}

// decoder reads a list. Once it has failed, it returns zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) entry() Entry {
	var e Entry
	e.Kind = Kind(d.bytes(1)[0])
	e.Mode = uint32(d.number(0o7777))
	e.Modified = int64(binary.BigEndian.Uint64(d.bytes(8)))
	e.Name = string(d.bytes(d.number(len(d.rest))))
	e.Target = string(d.bytes(d.number(len(d.rest))))
	for range d.number(len(d.rest) / sha256.Size) {
		id := ID(d.bytes(sha256.Size))
		e.Chunks = append(e.Chunks, Chunk{ID: id, Size: uint32(d.number(maxChunk))})
	}
	return e
}

func (d *decoder) number(limit int) int {
	number, length := binary.Uvarint(d.rest)
	if length <= 0 || number > uint64(limit) {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[length:]
	return int(number)
}

func (d *decoder) bytes(length int) []byte {
	if length > len(d.rest) {
		d.rest, d.failed = nil, true
		return make([]byte, length)
	}
	taken := d.rest[:length]
	d.rest = d.rest[length:]
	return taken
}
