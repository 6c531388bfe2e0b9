package snapshot

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
)

// slowRemote holds a full pack up until it is given its answer, and takes others at once.
type slowRemote struct {
	Remote
	answer chan error
	taken  atomic.Int32
}

func (r *slowRemote) ListPacks(context.Context, int64) (protocol.PackList, error) {
	return protocol.PackList{}, nil
}

func (r *slowRemote) PutPack(_ context.Context, pack []byte) error {
	if len(pack) >= fullPack {
		return <-r.answer
	}
	r.taken.Add(1)
	return nil
}

// A Pod that waits for a user's files begins to read them as soon as it finds their root.
// This is no Ginkgo spec, since synctest needs a *testing.T.
func TestRootIsSentLast(t *testing.T) {
	for _, answer := range []error{nil, errors.New("the store is full")} {
		synctest.Test(t, func(t *testing.T) {
			g := NewWithT(t)
			remote := &slowRemote{answer: make(chan error)}
			repo, err := Open(t.Context(), remote)
			g.Expect(err).NotTo(HaveOccurred())
			writer := repo.NewWriter(t.Context())
			defer writer.Close()
			file := Entry{Name: "large", Kind: File}
			file.Chunks, err = writer.File(io.LimitReader(rand.NewChaCha8([32]byte{}), fullPack+2*maxChunk))
			g.Expect(err).NotTo(HaveOccurred())
			list, err := writer.Folder([]Entry{file})
			g.Expect(err).NotTo(HaveOccurred())

			go func() { _, err = writer.Commit(Entry{Chunks: list}) }()
			synctest.Wait()
			early := remote.taken.Load()
			remote.answer <- answer
			synctest.Wait()
			g.Expect(early).To(BeZero())
			g.Expect(errors.Is(err, answer)).To(BeTrue())
			rootWasSent := remote.taken.Load() == 1
			g.Expect(rootWasSent).To(Equal(answer == nil))
		})
	}
}
