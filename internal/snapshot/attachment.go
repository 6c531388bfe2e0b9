package snapshot

import (
	"context"
	"io"

	"belay.dev/belay/internal/protocol"
)

// An attachment is a snapshot with one file, whose name is always the same so that equal content has an equal id.
const attachmentName = "content"

// PutAttachment stores content in packs of its own, and returns its id. It relies on no blob that the store has
// already, since pruning may take the pack that holds it.
func PutAttachment(ctx context.Context, remote Remote, content io.Reader) (string, error) {
	repo, err := Open(ctx, unlisted{remote})
	if err != nil {
		return "", err
	}
	writer := repo.NewWriter(ctx)
	defer writer.Close()
	file := Entry{Name: attachmentName, Kind: File, Mode: 0o644, Modified: NoTime}
	file.Chunks, err = writer.File(content)
	if err != nil {
		return "", err
	}
	list, err := writer.Folder([]Entry{file})
	if err != nil {
		return "", err
	}
	return writer.Commit(Entry{Kind: Folder, Chunks: list})
}

// unlisted is a Remote that seems to be empty.
type unlisted struct{ Remote }

func (unlisted) ListPacks(context.Context, int64) (protocol.PackList, error) {
	return protocol.PackList{}, nil
}

// CopyAttachment writes the content of what PutAttachment has stored.
func CopyAttachment(ctx context.Context, from Blobs, id string, to io.Writer) error {
	root, err := Root(ctx, from, id)
	if err != nil {
		return err
	}
	file, err := Find(ctx, from, root, attachmentName)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, NewReader(ctx, from, file))
	return err
}
