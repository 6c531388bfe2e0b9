package storedfiles_test

import (
	"context"
	"io"
	"io/fs"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/internal/snapshot"
)

var _ = Describe("A path in the stored files", func() {
	It("is followed through links, but not out of the workspace", func(ctx context.Context) {
		dir, store := GinkgoT().TempDir(), blobs{}
		sh(dir, `mkdir -p runs/2; printf two >runs/2/report; ln -s runs/2 latest; ln -s ../../latest/report runs/2/up
			ln -s /workspace/latest/ runs/absolute; ln -s latest/../2/report beside
			ln -s /etc/passwd secret; ln -s .. out; ln -s loop loop; ln -s nothing broken`, "")
		top := store.read(dir)
		follow := func(at string) (snapshot.Entry, error) { return storedfiles.Follow(ctx, store, top, at) }

		for _, at := range []string{"runs/2/report", "latest/report", "runs/2/up", "runs/absolute/report", "beside"} {
			Expect(io.ReadAll(snapshot.NewReader(ctx, store, must(follow(at))))).To(BeEquivalentTo("two"), at)
		}
		Expect(follow(".")).To(Equal(top))
		Expect(follow("secret")).Error().To(MatchError(ContainSubstring("out of the workspace")))
		Expect(follow("out/x")).Error().To(MatchError(ContainSubstring("out of the workspace")))
		Expect(follow("loop")).Error().To(MatchError(ContainSubstring("too many links")))
		Expect(follow("broken")).Error().To(MatchError(fs.ErrNotExist))
	})

	It("ends at a folder that was left out", func(ctx context.Context) {
		store, cache := blobs{}, snapshot.Entry{Name: "cache", Kind: snapshot.Skipped}
		top := snapshot.Entry{Kind: snapshot.Folder, Chunks: must(snapshot.SplitFolder([]snapshot.Entry{cache}, store.add))}
		Expect(storedfiles.Follow(ctx, store, top, "cache/a/b")).To(Equal(cache))
	})
})
