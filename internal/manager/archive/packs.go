package archive

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/minio/minio-go/v7"

	"belay.dev/belay/internal/manager/journal"
)

// This file lets the store keep its packs in the archive's bucket.

// PackKey returns the key for a pack of a scope.
func (b *Bucket) PackKey(scope journal.Scope, name string) string {
	return path.Join(b.folder(scope), "packs", name)
}

// PutPack writes a pack in one request, with a checksum by which the server refuses what was altered on the way.
func (b *Bucket) PutPack(ctx context.Context, key string, content *io.SectionReader) error {
	sum := md5.New()
	if _, err := io.Copy(sum, io.NewSectionReader(content, 0, content.Size())); err != nil {
		return err
	}
	checksum := base64.StdEncoding.EncodeToString(sum.Sum(nil))
	_, err := minio.Core{Client: b.client}.PutObject(ctx, b.name, key, content, content.Size(), checksum, "",
		minio.PutObjectOptions{ContentType: "application/octet-stream"})
	return b.explain("writing", key, err)
}

// ReadPack copies a part of a pack. It returns fs.ErrNotExist if any of that is missing.
func (b *Bucket) ReadPack(ctx context.Context, key string, offset, length int64, to io.Writer) error {
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+length-1); err != nil {
		return err
	}
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, key, options)
	if err == nil {
		defer func() { _ = body.Close() }()
		_, err = io.CopyN(to, body, length)
	}
	// A connection that breaks gives io.ErrUnexpectedEOF, and an object that is too short io.EOF.
	code := minio.ToErrorResponse(err).Code
	if code == minio.NoSuchKey || code == minio.InvalidRange || body != nil && errors.Is(err, io.EOF) {
		return fs.ErrNotExist
	}
	return b.explain("reading", key, err)
}

// DeletePack succeeds if the pack is not there.
func (b *Bucket) DeletePack(ctx context.Context, key string) error {
	return b.explain("deleting", key, b.client.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{}))
}
