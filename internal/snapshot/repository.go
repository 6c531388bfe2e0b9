package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"belay.dev/belay/internal/protocol"
)

// Remote holds the packs of one scope.
type Remote interface {
	// ListPacks returns the packs whose numbers are above the given one.
	ListPacks(ctx context.Context, after int64) (protocol.PackList, error)
	// ReadPack fills part, which has up to protocol.MaxPackRead bytes, from an offset in a pack.
	ReadPack(ctx context.Context, digest string, offset int64, part []byte) error
	// PutPack returns once a pack is durable. It must not keep the bytes.
	PutPack(ctx context.Context, pack []byte) error
	// CheckPack is told of a pack that looks damaged.
	CheckPack(ctx context.Context, digest string) error
}

// Blobs gives the bytes of blobs, once they have been checked against their IDs.
type Blobs interface {
	Blob(ctx context.Context, id ID) ([]byte, error)
}

// Repository reads and writes the blobs of one scope. It is safe for concurrent use. The zero value is ready for
// a Refresh.
type Repository struct {
	mu     sync.RWMutex
	remote Remote
	index  index
	blocks blockCache
}

// index says where each blob is.
type index struct {
	blobs map[ID]location
	packs []packInfo
	// last is the highest number of a pack, and sound the sum of the numbers of those that are not damaged.
	last, sound int64
}

type packInfo struct {
	digest string
	// framesEnd is where the pack's table starts.
	framesEnd uint32
	damaged   bool
}

type location struct {
	pack uint32
	span
}

// Open reads the index of a scope's packs.
func Open(ctx context.Context, remote Remote) (*Repository, error) {
	r := &Repository{}
	return r, r.Refresh(ctx, remote)
}

// Refresh learns of the packs that have been added, lost or pruned since, and uses remote from now on.
func (r *Repository) Refresh(ctx context.Context, remote Remote) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remote = remote
	for {
		page, err := remote.ListPacks(ctx, r.index.last)
		if err != nil {
			return err
		}
		if r.index.last > 0 && page.Earlier != r.index.sound {
			r.index = index{}
			r.blocks.clear()
			continue
		}
		for _, pack := range page.Packs {
			r.index.add(pack)
		}
		if !page.More {
			return nil
		}
	}
}

func (x *index) add(pack protocol.Pack) {
	if x.blobs == nil {
		x.blobs = map[ID]location{}
	}
	info := packInfo{digest: pack.Digest, damaged: pack.Damaged}
	for id, frame := range frames(pack.Contents) {
		if !x.holds(id) {
			x.blobs[id] = location{pack: uint32(len(x.packs)), span: frame}
		}
		info.framesEnd = frame.offset + frame.length
	}
	x.packs = append(x.packs, info)
	x.last = pack.Number
	if !pack.Damaged {
		x.sound += pack.Number
	}
}

func (x *index) holds(id ID) bool {
	at, found := x.blobs[id]
	return found && int(at.pack) < len(x.packs) && !x.packs[at.pack].damaged
}

// holds reports whether a blob is in a pack that is not known to be damaged.
func (r *Repository) holds(id ID) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.index.holds(id)
}

// place is all that it takes to read a blob.
type place struct {
	remote Remote
	pack   packInfo
	frame  span
}

func (r *Repository) locate(id ID) (place, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	at, found := r.index.blobs[id]
	if !found {
		return place{}, fmt.Errorf("%w: no pack has chunk %.12s", ErrDamaged, id)
	}
	return place{r.remote, r.index.packs[at.pack], at.span}, nil
}

// PackOf returns the digest of the pack that a blob is read from.
func (r *Repository) PackOf(id ID) (string, error) {
	at, err := r.locate(id)
	return at.pack.digest, err
}

// Blob implements Blobs. It reports a pack that it finds damaged, so that the next checkpoint stores its files again.
func (r *Repository) Blob(ctx context.Context, id ID) ([]byte, error) {
	return r.blobIn(ctx, id, nil)
}

// blobIn is Blob with a buffer that the bytes may go in.
func (r *Repository) blobIn(ctx context.Context, id ID, buffer []byte) ([]byte, error) {
	at, err := r.locate(id)
	if err != nil {
		return nil, err
	}
	blob, damage := r.read(ctx, id, at, buffer)
	if !errors.Is(damage, ErrDamaged) || at.pack.damaged {
		return blob, damage
	}
	if at.remote.CheckPack(ctx, at.pack.digest) != nil || r.Refresh(ctx, at.remote) != nil {
		return nil, damage
	}
	// Another pack may have the blob too.
	at, err = r.locate(id)
	if err != nil {
		return nil, damage
	}
	return r.read(ctx, id, at, buffer)
}

func (r *Repository) read(ctx context.Context, id ID, at place, buffer []byte) ([]byte, error) {
	frameBuffer := frameBuffers.Get().(*[maxFrame]byte)
	defer frameBuffers.Put(frameBuffer)
	frame, err := r.blocks.appendFrame(ctx, frameBuffer[:0], at)
	refused, isRefused := errors.AsType[*protocol.RefusedError](err)
	if isRefused && refused.Status == protocol.StatusPackMissing {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err != nil {
		return nil, err
	}
	blob, err := decompressor().DecodeAll(frame, buffer[:0])
	if err != nil || sha256.Sum256(blob) != id {
		return nil, fmt.Errorf("%w: pack %.12s is not as it was written", ErrDamaged, at.pack.digest)
	}
	return blob, nil
}
