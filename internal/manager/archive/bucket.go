package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
)

// Bucket is a place in S3-compatible storage, and when journals go there.
type Bucket struct {
	client       *minio.Client
	name, prefix string
	after        time.Duration
}

// FromEnv returns the bucket that the BELAY_ARCHIVE_ variables describe, or nil if none is set.
// It does not connect.
func FromEnv(getenv func(string) string) (*Bucket, error) {
	get := func(name string) string { return strings.TrimSpace(getenv("BELAY_ARCHIVE_" + name)) }
	id, secret := get("ACCESS_KEY_ID"), get("SECRET_ACCESS_KEY")
	if get("URL")+id+secret+get("REGION")+get("AFTER") == "" {
		return nil, nil
	}
	// The URL is not quoted, since a wrong one may hold a key.
	errURL := errors.New("BELAY_ARCHIVE_URL must be https://HOST/BUCKET or https://HOST/BUCKET/PREFIX, " +
		"with no keys and no query")
	address, err := url.Parse(get("URL"))
	if err != nil || address.Scheme != "https" && address.Scheme != "http" {
		return nil, errURL
	}
	if address.User != nil || address.RawQuery != "" {
		return nil, errURL
	}
	b := &Bucket{}
	b.name, b.prefix, _ = strings.Cut(strings.Trim(address.Path, "/"), "/")
	if id == "" || secret == "" {
		return nil, errors.New("the archive needs BELAY_ARCHIVE_ACCESS_KEY_ID and BELAY_ARCHIVE_SECRET_ACCESS_KEY")
	}
	b.after, err = v1alpha1.Duration(cmp.Or(get("AFTER"), "24h")).Parse()
	if err != nil || b.after < time.Second {
		return nil, fmt.Errorf("BELAY_ARCHIVE_AFTER is %q; it must be a duration of 1s or more, such as 30m or 7d",
			get("AFTER"))
	}
	b.client, err = minio.New(address.Host, &minio.Options{Creds: credentials.NewStaticV4(id, secret, ""),
		Secure: address.Scheme == "https", Region: get("REGION"), MaxRetries: 3})
	err = cmp.Or(err, s3utils.CheckValidBucketName(b.name))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errURL, err)
	}
	return b, nil
}

func (b *Bucket) folder(s journal.Scope) string {
	return path.Join(b.prefix, s.Namespace, s.Name, s.ID)
}

// key names an export by its content. None is ever overwritten, so neither an older backup of the
// journal nor a deposed leader's upload can leave a Digest without its export.
func key(c journal.Copy) string { return c.Folder + "/" + c.Digest + ".jsonl.gz" }

// spool has write fill a temporary file, and returns that from its start, with its SHA-256.
func spool(write func(io.Writer) error) (file *os.File, digest string, err error) {
	file, err = os.CreateTemp("", "belay-archive-")
	if err != nil {
		return nil, "", err
	}
	sum := sha256.New()
	err = errors.Join(os.Remove(file.Name()), write(io.MultiWriter(file, sum)))
	_, failure := file.Seek(0, io.SeekStart)
	if err != nil || failure != nil {
		return nil, "", errors.Join(err, failure, file.Close())
	}
	return file, hex.EncodeToString(sum.Sum(nil)), nil
}

// reach checks that the bucket is there, so that no export is made that could not be uploaded.
func (b *Bucket) reach(ctx context.Context) error {
	exists, err := b.client.BucketExists(ctx, b.name)
	if err == nil && !exists {
		err = errors.New("the bucket does not exist; create it")
	}
	return b.explain("reaching", b.prefix+"/", err)
}

func (b *Bucket) upload(ctx context.Context, c journal.Copy, file *os.File) error {
	info, err := file.Stat()
	if err == nil {
		options := minio.PutObjectOptions{ContentType: "application/gzip"}
		_, err = b.client.PutObject(ctx, b.name, key(c), file, info.Size(), options)
	}
	return b.explain("writing", key(c), err)
}

// download returns the export only if it is, to the byte, the one that was made.
func (b *Bucket) download(ctx context.Context, c journal.Copy) (*os.File, error) {
	file, digest, err := spool(func(out io.Writer) error {
		object, err := b.client.GetObject(ctx, b.name, key(c), minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer func() { _ = object.Close() }()
		_, err = io.Copy(out, object)
		return err
	})
	if err == nil && digest != c.Digest {
		err = errors.Join(errors.New("its content is not what was written"), file.Close())
	}
	return file, b.explain("reading", key(c), err)
}

func (b *Bucket) verify(ctx context.Context, c journal.Copy) error {
	file, err := b.download(ctx, c)
	if err != nil {
		return err
	}
	return file.Close()
}

func (b *Bucket) empty(ctx context.Context, folder string) error {
	options := minio.ListObjectsOptions{Prefix: folder + "/", Recursive: true}
	for object := range b.client.ListObjectsIter(ctx, b.name, options) {
		if object.Err != nil {
			return b.explain("listing", folder, object.Err)
		}
		if err := b.client.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{}); err != nil {
			return b.explain("deleting", object.Key, err)
		}
	}
	return ctx.Err() // the list just ends when ctx does
}

func (b *Bucket) explain(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	// The cause comes first, since status shows only the start of a message.
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("%w (%s %s in bucket %s)", err, verb, key, b.name)
}
