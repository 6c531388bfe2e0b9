package journal_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// smallDisk mounts a file system of 24 MiB until the spec ends.
func smallDisk() string {
	dir := GinkgoT().TempDir()
	if err := syscall.Mount("journal", dir, "tmpfs", 0, "size=24m"); err != nil {
		Skip("a small file system needs the right to mount one: " + err.Error())
	}
	DeferCleanup(syscall.Unmount, dir, syscall.MNT_DETACH)
	return dir
}

// work writes records of the given size to a scope, until it has written enough or a commit fails.
func work(ctx context.Context, j *journal.Journal, scope string, size, total int) (records int, err error) {
	record := protocol.Record{Kind: protocol.RecordOutput, RunID: scope,
		Data: fmt.Appendf(nil, "%q", strings.Repeat("x", size))}
	version, _, err := j.State(ctx, scope)
	for ; err == nil && records*size < total; version++ {
		commit := journal.Commit{Scope: journal.Scope{ID: scope, Version: version}}
		for range max(32<<10/size, 1) {
			commit.Records = append(commit.Records, record)
		}
		err = j.Commit(ctx, commit)
		if err == nil {
			records += len(commit.Records)
		}
	}
	return records, err
}

func countRecords(ctx context.Context, j *journal.Journal, scope string) (count int) {
	for after := int64(0); ; {
		page := must(j.History(ctx, journal.Query{Scope: scope, After: after}))
		if len(page) == 0 {
			return count
		}
		count, after = count+len(page), page[len(page)-1].ID
	}
}

func fillWithBallast(dir string) {
	Expect(os.WriteFile(filepath.Join(dir, "ballast"), make([]byte, 24<<20), 0o600)).To(MatchError(syscall.ENOSPC))
}

var beFull = MatchError(ContainSubstring("disk is full"))

// ownMounts is set for the copy of this suite that runs in namespaces of its own, and needs no PostgreSQL.
const ownMounts = "BELAY_TEST_OWN_MOUNTS"

var _ = It("The full disk is tested without root, in a user namespace", func(ctx context.Context) {
	if os.Getuid() == 0 {
		Skip("root runs those specs itself")
	}
	suite := exec.CommandContext(ctx, must(os.Executable()), "-ginkgo.focus=on a full disk")
	suite.Env = []string{ownMounts + "=true"}
	suite.Stdout, suite.Stderr = GinkgoWriter, GinkgoWriter
	suite.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := suite.Start(); err != nil {
		Skip("this system gives users no namespaces: " + err.Error())
	}
	Expect(suite.Wait()).To(Succeed())
})

var _ = Describe("A SQLite journal on a full disk", func() {
	const endless = 1 << 30
	var (
		dir string
		j   *journal.Journal
	)
	open := func(ctx context.Context) {
		j = must(journal.Open(ctx, journal.Location{Dir: dir}, blue))
	}
	restart := func(ctx context.Context) {
		Expect(j.Close()).To(Succeed())
		open(ctx)
	}
	BeforeEach(func() {
		dir, j = smallDisk(), nil
		DeferCleanup(func() {
			if j != nil {
				Expect(j.Close()).To(Succeed())
			}
		})
	})

	DescribeTable("gets its room back by a deletion, time after time, when filled with",
		func(ctx context.Context, size int) {
			open(ctx)
			kept := must(work(ctx, j, "scope", 1000, 1<<20))
			for round := range 4 {
				records, err := work(ctx, j, "large", size, endless)
				Expect(err).To(beFull)
				Expect(records*size).To(BeNumerically(">", 6<<20), "round %d", round)
				Expect(j.Full()).To(BeTrue())
				if round%2 == 1 {
					restart(ctx)
				}
				Expect(j.Delete(ctx, "large")).To(Succeed())
			}
			Expect(countRecords(ctx, j, "scope")).To(Equal(kept))
		}, Entry("small records", 300), Entry("turns", 20<<10), Entry("outputs", 1<<20))

	It("keeps room of its own when the files of one namespace after another fill the store", func(ctx context.Context) {
		open(ctx)
		files := store.New(j, nil, store.Limits{}, clock.RealClock{})
		fill := func(namespace string) (err error) {
			Expect(j.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: namespace, Namespace: namespace}})).To(Succeed())
			writer := must(snapshot.Open(ctx, files.Of(namespace))).NewWriter(ctx)
			defer writer.Close()
			for err == nil {
				must(writer.File(io.LimitReader(rand.Reader, 200<<10)))
				_, err = writer.Commit(snapshot.Entry{})
			}
			return err
		}
		for _, namespace := range []string{"a", "b", "c", "d", "e", "f"} {
			Expect(fill(namespace)).To(MatchError(ContainSubstring("has its share of the room on the journal's volume")))
		}
		Expect(j.StoreUse(ctx, "b")).To(BeNumerically(">", 1<<20))
		Expect(work(ctx, j, "scope", 1000, 1<<20)).Error().NotTo(HaveOccurred())
	})

	It("goes on after a write that was larger than the disk", func(ctx context.Context) {
		open(ctx)
		Expect(work(ctx, j, "huge", 30<<20, 1)).Error().To(beFull)
		must(work(ctx, j, "scope", 20<<10, 10<<20))
	})

	DescribeTable("that something else has filled can delete and go on", func(ctx context.Context, stopped bool) {
		open(ctx)
		must(work(ctx, j, "large", 300, 6<<20))
		if stopped {
			Expect(j.Close()).To(Succeed())
			fillWithBallast(dir)
			open(ctx)
		} else {
			fillWithBallast(dir)
		}
		Expect(work(ctx, j, "large", 20<<10, endless)).Error().To(beFull)
		Expect(j.Delete(ctx, "large")).To(Succeed())
		must(work(ctx, j, "scope", 20<<10, 4<<20))
	}, Entry("while it was open", false), Entry("while it was closed", true))

	Context("that format 2 has filled to the last byte", func() {
		// fill writes as format 2 did, with no limit and no reserve. It returns the records that "scope" got.
		fill := func(ctx context.Context, size int) (kept int) {
			where := journal.Location{Dir: dir}
			Expect(visit(ctx, where, nil)).To(Succeed())
			toFormat2(ctx, where)
			db := must(sql.Open("sqlite", filepath.Join(dir, "journal.db")))
			defer db.Close()
			must(db.ExecContext(ctx, `INSERT INTO scopes VALUES ('scope', '', '', '', 1), ('large', '', '', '', 1)`))
			const insert = `INSERT INTO records (scope, task, run, kind, seq, turn, at, data)
				VALUES ($1, '', $1, 'log', 0, 0, 0, $2)`
			for _, size := range []int{size, 1} {
				for {
					if _, err := db.ExecContext(ctx, insert, "large", make([]byte, size)); err != nil {
						Expect(err).To(beFull)
						break
					}
					if _, err := db.ExecContext(ctx, insert, "scope", []byte("{}")); err == nil {
						kept++
					}
				}
			}
			Expect(db.ExecContext(ctx, `DELETE FROM records WHERE scope = 'large'`)).Error().To(beFull)
			return kept
		}

		DescribeTable("is upgraded whole, and a deletion clears it; with", func(ctx context.Context, size int) {
			kept := fill(ctx, size)
			open(ctx)
			Expect(j.Delete(ctx, "large")).To(Succeed())
			Expect(countRecords(ctx, j, "scope")).To(Equal(kept))
			must(work(ctx, j, "next", 20<<10, 4<<20))
			db := must(sql.Open("sqlite", filepath.Join(dir, "journal.db")))
			defer db.Close()
			var verdict string
			Expect(db.QueryRowContext(ctx, "PRAGMA integrity_check").Scan(&verdict)).To(Succeed())
			Expect(verdict).To(Equal("ok"))
		}, Entry("small records", 3000), Entry("turns", 20<<10), Entry("outputs", 1<<20))
	})
})
