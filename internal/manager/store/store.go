// Package store is the manager's side of the store of files. It keeps each scope's packs, within its namespace's
// quota: in the bucket if there is one, and otherwise beside the journal. Package snapshot says what is in a pack.
//
// A pack is written in three steps, so that a crash leaves neither a name without bytes nor bytes that nobody
// deletes. The journal notes a new name as loose, the bytes are made durable under it, and then the journal names
// them as a pack.
package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"k8s.io/utils/clock"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

var log = logf.Log.WithName("store")

const (
	// transferLimit bounds the writing or reading of one pack.
	transferLimit = time.Minute
	// looseTime is how long bytes stay that an upload or a reader may still be using.
	looseTime = time.Hour
	// leastPerBlob is what a blob counts towards the quota at least. It bounds the room that tables of contents take
	// in the journal.
	leastPerBlob = 1 << 10
)

// Store is safe for concurrent use.
type Store struct {
	journal *journal.Journal
	// bucket is nil for none.
	bucket *bucket
	limits Limits
	clock  clock.PassiveClock
}

// New returns a Store. The bucket may be nil.
func New(j *journal.Journal, b *archive.Bucket, limits Limits, c clock.PassiveClock) *Store {
	s := &Store{journal: j, limits: limits.withDefaults(), clock: c}
	if b != nil {
		s.bucket = &bucket{Bucket: b, clock: c}
	}
	return s
}

// Access is what a caller may do with the store of one scope.
type Access struct {
	Scope    string
	ReadOnly bool
	// Lease, if there is one, must still stand when a pack is added.
	Lease *journal.Lease
	// Keep exempts the packs that are added from pruning. It is for files that no checkpoint names.
	Keep bool
}

// Scoped is the store of one scope. It implements snapshot.Remote.
type Scoped struct {
	store *Store
	Access
}

// For returns the store as a caller sees it.
func (s *Store) For(access Access) Scoped { return Scoped{s, access} }

// Of returns a scope's store, for the manager's own use. What it writes is kept.
func (s *Store) Of(scope string) Scoped { return s.For(Access{Scope: scope, Keep: true}) }

func refuse(status int, format string, args ...any) error {
	return &protocol.RefusedError{Status: status, Message: fmt.Sprintf(format, args...)}
}

// ErrReadOnly refuses a write.
var ErrReadOnly = refuse(http.StatusForbidden, "this caller may only read the store")

// ListPacks implements snapshot.Remote.
func (s Scoped) ListPacks(ctx context.Context, after int64) (protocol.PackList, error) {
	return s.store.journal.ListPacks(ctx, s.Scope, after)
}

// PutPack implements snapshot.Remote.
func (s Scoped) PutPack(ctx context.Context, pack []byte) error {
	return s.Put(ctx, bytes.NewReader(pack), int64(len(pack)))
}

// Put is PutPack for a pack that need not be in memory.
func (s Scoped) Put(ctx context.Context, content io.ReaderAt, size int64) error {
	if s.ReadOnly {
		return ErrReadOnly
	}
	j := s.store.journal
	scope, err := j.Scope(ctx, s.Scope)
	if errors.Is(err, journal.ErrNotFound) {
		return refuse(http.StatusNotFound, "the journal has no such workflow or task, so it has no store")
	}
	if err != nil {
		return err
	}
	pack, err := s.describe(content, size)
	if err != nil {
		return err
	}
	// An upload whose answer was lost is sent again, and must not be refused for the room that it has taken.
	same, err := j.Pack(ctx, s.Scope, pack.Digest)
	if err == nil && !same.Damaged && (same.Kept || !s.Keep) {
		return nil
	}
	if err := s.store.checkRoom(ctx, scope.Namespace, pack.Counted); err != nil {
		return err
	}
	pack.Namespace = scope.Namespace
	pack.PackObject, err = s.store.write(ctx, scope, io.NewSectionReader(content, 0, size))
	if err != nil {
		return err
	}
	err = j.AddPack(ctx, pack, s.store.clock.Now())
	if errors.Is(err, journal.ErrOverQuota) {
		return s.store.overQuota(scope.Namespace)
	}
	return err
}

func (s Scoped) describe(content io.ReaderAt, size int64) (journal.NewPack, error) {
	contents, blobs, err := snapshot.ReadContents(io.NewSectionReader(content, 0, size))
	if errors.Is(err, snapshot.ErrNotPack) {
		err = refuse(http.StatusBadRequest, "%v", err)
	}
	if err != nil {
		return journal.NewPack{}, err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, io.NewSectionReader(content, 0, size))
	return journal.NewPack{
		Scope: s.Scope, Digest: hex.EncodeToString(sum.Sum(nil)), Contents: contents,
		Size: size, Counted: max(size, int64(blobs)*leastPerBlob),
		Kept: s.Keep, Lease: s.Lease, Quota: s.store.limits.Quota,
	}, err
}

// write makes bytes durable under a new name, which is still loose.
func (s *Store) write(ctx context.Context, scope journal.Scope, content *io.SectionReader) (journal.PackObject, error) {
	object, storage := journal.PackObject{Name: rand.Text()}, s.journal.PackStorage()
	if s.bucket != nil {
		object, storage = journal.PackObject{Name: s.bucket.PackKey(scope, object.Name), InBucket: true}, s.bucket
	}
	if err := s.journal.BeginPack(ctx, object, s.clock.Now().Add(looseTime)); err != nil {
		return object, err
	}
	err := transfer(ctx, func(ctx context.Context) error { return storage.Put(ctx, object.Name, content) })
	if err != nil && !object.InBucket {
		_ = storage.Delete(ctx, object.Name) // If the disk is full, the room is needed now. Upkeep tries again.
	}
	return object, unavailable(ctx, object, err)
}

func transfer(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	return work(ctx)
}

// unavailable turns the failure of a bucket or a disk into a refusal, so that a task goes on without its checkpoint.
// For PostgreSQL the task waits instead, as it must for the journal.
func unavailable(ctx context.Context, object journal.PackObject, err error) error {
	_, isOfDisk := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case object.InBucket:
		refusedAsUnavailable.Inc()
		return refuse(protocol.StatusStoreUnavailable, "the store's bucket is unavailable: %v", err)
	case isOfDisk || journal.IsFull(err):
		refusedAsUnavailable.Inc()
		return refuse(protocol.StatusStoreUnavailable, "the store's disk has failed or is full: %v", err)
	}
	return err
}

// ReadPack implements snapshot.Remote.
func (s Scoped) ReadPack(ctx context.Context, digest string, offset int64, part []byte) error {
	read := bytes.NewBuffer(part[:0])
	err := s.Read(ctx, digest, offset, int64(len(part)), read)
	copy(part, read.Bytes()) // The buffer may have moved to make room for more.
	return err
}

// Read is ReadPack into a writer.
func (s Scoped) Read(ctx context.Context, digest string, offset, length int64, to io.Writer) error {
	pack, err := s.pack(ctx, digest)
	if err != nil {
		return err
	}
	if offset < 0 || length < 1 || length > protocol.MaxPackRead || offset > pack.Size-length {
		return refuse(http.StatusBadRequest, "one read takes 1 to %d bytes within a pack", protocol.MaxPackRead)
	}
	err = s.store.read(ctx, pack.PackObject, offset, length, to)
	if errors.Is(err, fs.ErrNotExist) {
		return refuse(protocol.StatusPackMissing, "pack %.12s is missing or cut short", digest)
	}
	return err
}

func (s Scoped) pack(ctx context.Context, digest string) (journal.Pack, error) {
	missing := refuse(protocol.StatusPackMissing, "the store has no pack %.12q", digest)
	if _, ok := snapshot.ParseID(digest); !ok {
		return journal.Pack{}, missing
	}
	pack, err := s.store.journal.Pack(ctx, s.Scope, digest)
	if errors.Is(err, journal.ErrNotFound) {
		return pack, missing
	}
	return pack, err
}

var errNoBucket = errors.New("the manager no longer has BELAY_ARCHIVE_URL; put its settings back")

func (s *Store) read(ctx context.Context, object journal.PackObject, offset, length int64, to io.Writer) error {
	storage := s.journal.PackStorage()
	if object.InBucket {
		if s.bucket == nil {
			return unavailable(ctx, object, errNoBucket)
		}
		storage = s.bucket
	}
	err := transfer(ctx, func(ctx context.Context) error { return storage.Read(ctx, object.Name, offset, length, to) })
	if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return unavailable(ctx, object, err)
}
