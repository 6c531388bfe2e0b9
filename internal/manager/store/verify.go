package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// CheckPack implements snapshot.Remote. It takes nobody's word, but reads the pack itself.
func (s Scoped) CheckPack(ctx context.Context, digest string) error {
	pack, err := s.pack(ctx, digest)
	if err != nil || pack.Damaged {
		return err
	}
	err = s.store.readWhole(ctx, pack, io.Discard)
	if errors.Is(err, snapshot.ErrDamaged) {
		return nil
	}
	return err
}

// readWhole copies a pack. If that is not as it was written, it marks the pack and returns snapshot.ErrDamaged.
func (s *Store) readWhole(ctx context.Context, pack journal.Pack, to io.Writer) error {
	sum := sha256.New()
	err := s.read(ctx, pack.PackObject, 0, pack.Size, io.MultiWriter(sum, to))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) == pack.Digest {
		return nil
	}
	if err := s.journal.MarkDamaged(ctx, pack); err != nil {
		return err
	}
	damagedPacks.Inc()
	damage := fmt.Errorf("%w: pack %.12s is missing or not as it was written", snapshot.ErrDamaged, pack.Digest)
	log.Error(damage, "A pack is damaged; the next checkpoint stores again what the volume still has",
		"scope", pack.Scope, "name", pack.Name)
	return damage
}

// Verify reads back all that a checkpoint needs. It returns snapshot.ErrDamaged if that could not be restored,
// snapshot.ErrIncomplete if it lacks some of its volume, and snapshot.ErrTooLarge if the manager cannot tell.
func (s *Store) Verify(ctx context.Context, scope, checkpoint string) error {
	needed, err := s.trace(ctx, scope, []string{checkpoint})
	if err != nil {
		return err
	}
	for digest := range needed.packs {
		pack, err := s.journal.Pack(ctx, scope, digest)
		if err != nil {
			return err
		}
		if err := s.readWhole(ctx, pack, io.Discard); err != nil {
			return err
		}
	}
	return needed.incomplete
}

// needs is what some checkpoints take.
type needs struct {
	// packs has the digests of the packs from which a reader would take them.
	packs map[string]bool
	// incomplete is nil unless one of them lacks something that could not be read.
	incomplete error
}

func (s *Store) trace(ctx context.Context, scope string, checkpoints []string) (needs, error) {
	repo, err := snapshot.Open(ctx, &boundedIndex{Scoped: s.Of(scope)})
	if err != nil {
		return needs{}, err
	}
	needed := map[string]bool{}
	need := func(id snapshot.ID, _ bool) error {
		digest, err := repo.PackOf(id)
		needed[digest] = true
		return err
	}
	tracer := snapshot.NewTracer(repo)
	for _, checkpoint := range checkpoints {
		if err := tracer.TraceSnapshot(ctx, checkpoint, need); err != nil {
			return needs{}, err
		}
	}
	return needs{packs: needed, incomplete: tracer.Incomplete}, nil
}

// maxIndexBytes is the tables of contents of nearly two million chunks. A quota allows more than the manager can hold.
const maxIndexBytes = 64 << 20

// boundedIndex refuses to list more packs than the manager has memory for.
type boundedIndex struct {
	Scoped
	listed int
}

func (b *boundedIndex) ListPacks(ctx context.Context, after int64) (protocol.PackList, error) {
	page, err := b.Scoped.ListPacks(ctx, after)
	if after == 0 {
		b.listed = 0
	}
	for _, pack := range page.Packs {
		b.listed += len(pack.Contents)
	}
	if b.listed > maxIndexBytes {
		return page, snapshot.ErrTooLarge
	}
	return page, err
}
