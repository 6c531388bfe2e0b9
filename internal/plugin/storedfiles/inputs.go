package storedfiles

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// Inputs are local files and folders, each of which goes to the top of a workspace under its own name. A path that
// ends in "." stands for all that is in that folder, as with cp(1).
type Inputs []string

// Identify returns the id that the inputs have in any store.
func (in Inputs) Identify(ctx context.Context) (string, error) { return in.Upload(ctx, nowhere{}) }

// Upload sends what a store lacks of the inputs, and returns their id.
func (in Inputs) Upload(ctx context.Context, to snapshot.Remote) (string, error) {
	repository, err := snapshot.Open(ctx, to)
	if err != nil {
		return "", err
	}
	writer := repository.NewWriter(ctx)
	defer writer.Close()

	var top []snapshot.Entry
	givenBy := map[string]string{}
	for _, local := range in {
		entries, err := readInput(ctx, writer, local)
		if err != nil {
			return "", err
		}
		for _, entry := range entries {
			if other, taken := givenBy[entry.Name]; taken {
				return "", fmt.Errorf("both %s and %s would make %q in the workspace", other, local, entry.Name)
			}
			givenBy[entry.Name] = local
		}
		top = append(top, entries...)
	}
	if len(top) == 0 {
		return "", errors.New("there is nothing in the folder")
	}
	chunks, err := writer.Folder(top)
	if err != nil {
		return "", err
	}
	return writer.Commit(snapshot.Entry{Kind: snapshot.Folder, Chunks: chunks})
}

// readInput returns the entries that one path adds to the top of the workspace.
func readInput(ctx context.Context, writer *snapshot.Writer, local string) ([]snapshot.Entry, error) {
	info, err := os.Stat(local)
	if err != nil {
		return nil, err
	}
	entry := snapshot.Entry{
		Name: filepath.Base(local), Mode: snapshot.ModeOf(info.Mode()), Modified: info.ModTime().UnixNano(),
	}
	if info.Mode().IsRegular() {
		entry.Kind = snapshot.File
		entry.Chunks, err = readFile(writer, local)
		return []snapshot.Entry{entry}, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is neither a file nor a folder", local)
	}

	scanner := &snapshot.Scanner{Dir: local}
	folder, err := scanner.Scan(ctx, writer)
	if err != nil {
		return nil, err
	}
	if skipped := scanner.Skipped(); len(skipped) > 0 {
		return nil, fmt.Errorf("%s cannot be read", filepath.Join(local, skipped[0]))
	}
	if entry.Name == "." || !filepath.IsLocal(entry.Name) {
		return scanner.Top(), nil
	}
	entry.Kind, entry.Chunks = snapshot.Folder, folder.Chunks
	return []snapshot.Entry{entry}, nil
}

func readFile(writer *snapshot.Writer, local string) ([]snapshot.Chunk, error) {
	file, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return writer.File(file)
}

// nowhere is a store that keeps nothing.
type nowhere struct{}

func (nowhere) ListPacks(context.Context, int64) (protocol.PackList, error) {
	return protocol.PackList{}, nil
}

func (nowhere) ReadPack(context.Context, string, int64, []byte) error {
	return errors.ErrUnsupported
}

func (nowhere) PutPack(context.Context, []byte) error { return nil }

func (nowhere) CheckPack(context.Context, string) error { return nil }
