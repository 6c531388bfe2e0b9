package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// An export, be it a backup or an archived copy, is gzip over lines of JSON: a header, one line for
// each row, and the SHA-256 of the lines before it. Columns go by name, so that it suits either database.
type line struct {
	// Format is the number of migrations that the journal had.
	Format int `json:"belayJournal,omitempty"`
	// Sequences has, in a backup, the last id given out, for each table that numbers its rows.
	Sequences map[string]int64 `json:"sequences,omitempty"`

	Table string `json:"table,omitempty"`
	// Row holds what database/sql does: nil, int64, float64, string or []byte.
	// In the file, bytes are {"text": ...} or, unless they are UTF-8, {"base64": ...}.
	Row map[string]any `json:"row,omitempty"`

	SHA256 string `json:"sha256,omitempty"`
}

// ErrDamaged refuses an export that is not as it was written.
var ErrDamaged = errors.New("the file is cut short, damaged, or not an export of a Belay journal")

type exportWriter struct {
	zip   *gzip.Writer
	sum   hash.Hash
	lines *json.Encoder
}

func newExportWriter(out io.Writer) *exportWriter {
	w := &exportWriter{zip: gzip.NewWriter(out), sum: sha256.New()}
	w.lines = json.NewEncoder(io.MultiWriter(w.zip, w.sum))
	w.lines.SetEscapeHTML(false)
	return w
}

func (w *exportWriter) write(l line) error {
	for name, cell := range l.Row {
		if data, ok := cell.([]byte); ok && utf8.Valid(data) {
			l.Row[name] = map[string]string{"text": string(data)}
		} else if ok {
			l.Row[name] = map[string][]byte{"base64": data}
		}
	}
	return w.lines.Encode(l)
}

// finish must not be called after a failure, so that half an export cannot pass for a whole one.
func (w *exportWriter) finish() error {
	return errors.Join(w.write(line{SHA256: hex.EncodeToString(w.sum.Sum(nil))}), w.zip.Close())
}

// readExport calls each for every row and returns the header. Only at the end does it know whether
// the rows were sound.
func readExport(in io.Reader, each func(line) error) (header line, err error) {
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return header, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	lines, sum := bufio.NewReader(unzipped), sha256.New()
	for number := 1; ; number++ {
		var l line
		text, err := lines.ReadBytes('\n')
		if err == nil {
			l, err = parseLine(text)
		}
		switch {
		case err != nil:
		case number == 1 && l.Format > 0:
			if err := checkFormat("export", l.Format); err != nil {
				return header, err
			}
			header = l
		case number > 1 && (slices.Contains(backedUp, l.Table) || l.Table == piecesTable) && len(l.Row) > 0:
			if err := each(l); err != nil {
				return header, err
			}
		case number == 1 || l.SHA256 == "":
			err = errors.New("it has no place here")
		case l.SHA256 != hex.EncodeToString(sum.Sum(nil)):
			err = errors.New("the checksum differs")
		default:
			_, err = lines.ReadByte()
			if errors.Is(err, io.EOF) {
				return header, nil
			}
			err = cmp.Or(err, errors.New("more follows the checksum"))
		}
		if err != nil {
			return header, fmt.Errorf("%w: line %d: %w", ErrDamaged, number, err)
		}
		sum.Write(text)
	}
}

// columnName keeps a file's text out of the statements that are made from it.
var columnName = regexp.MustCompile(`^[a-z_]+$`)

func parseLine(text []byte) (l line, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&l); err != nil {
		return l, err
	}
	for name, cell := range l.Row {
		switch cell := cell.(type) {
		case json.Number:
			l.Row[name], err = cell.Int64()
			if err != nil {
				l.Row[name], err = cell.Float64()
			}
		case map[string]any:
			if text, ok := cell["text"].(string); ok {
				l.Row[name] = []byte(text)
			} else if encoded, ok := cell["base64"].(string); ok {
				l.Row[name], err = base64.StdEncoding.DecodeString(encoded)
			}
		}
		if err != nil || !columnName.MatchString(name) {
			return l, fmt.Errorf("column %.40q cannot be read", name)
		}
	}
	return l, nil
}

// insertion returns the statement that adds the line's row.
func (l line) insertion() (query string, args []any) {
	names := slices.Sorted(maps.Keys(l.Row))
	marks := make([]string, len(names))
	for i, name := range names {
		marks[i] = fmt.Sprint("$", i+1)
		args = append(args, l.Row[name])
	}
	return fmt.Sprintf(`INSERT INTO %s (%s) VALUES (%s)`,
		l.Table, strings.Join(names, ", "), strings.Join(marks, ", ")), args
}
