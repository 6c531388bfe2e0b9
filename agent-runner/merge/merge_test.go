package merge_test

import (
	"context"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/merge"
	"belay.dev/belay/internal/snapshot"
)

const (
	someFiles = `mkdir src; seq 30 >src/a; seq 100 130 >src/b; printf 'x\0y' >image; printf 'build/\n*.log\n' >.gitignore`
	committed = `; git init -qb main; git add -A; git commit -qm first`
)

var _ = Describe("A merge", func() {
	var w *world
	BeforeEach(func() { w = newWorld(Default, GinkgoT().TempDir()) })

	DescribeTableSubtree("of files", func(setUp string) {
		BeforeEach(func() { w.begin(someFiles + setUp) })

		It("takes edits to different lines, a mode, and an edit to a file that has moved", func() {
			result := w.together(`sed -i 1s/.*/top/ src/a; mv src moved`, `sed -i 30s/.*/end/ src/a`, `chmod +x src/b`)
			Expect(result.sh(`ls; sed -n '1p;30p' moved/a; stat -c %a moved/b`)).To(Equal("image\nmoved\ntop\nend\n755"))
		})

		It("reports each kind of conflict with both versions at hand, and takes the resolution", func() {
			late := w.start(`sed -i 5s/.*/mine/ src/a; rm src/b; printf 'm\0' >image; mkdir new; echo in >new/file; echo ok >own`)
			w.together(`sed -i 5s/.*/theirs/ src/a; echo more >>src/b; printf 't\0' >image; echo flat >new`)
			Expect(late.finish()).To(Equal([]string{"image", "new", "src/a", "src/b"}))
			Expect(late.sh(`sed -n 5,11p src/a`)).To(Equal("<<<<<<< other-tasks\ntheirs\n||||||| before\n5\n=======\nmine\n>>>>>>> this-task"))
			Expect(late.sh(`cat image image~other-tasks new/file new~other-tasks; tail -1 src/b`)).To(Equal("m\x00t\x00in\nflat\nmore"))
			Expect(late.unresolved()).To(Equal([]string{"image~other-tasks", "new~other-tasks", "src/a"}))

			late.sh(`rm *~other-tasks; sed -i '5,11c both' src/a`)
			Expect(late.unresolved()).To(BeEmpty())
			w.together(`echo meanwhile >later`)
			Expect(late.finish()).To(BeEmpty())
			Expect(late.sh(`sed -n 5p src/a; cat own later`)).To(Equal("both\nok\nmeanwhile"))
			if setUp != "" {
				late.expectCleanGit()
			}
		})
	}, Entry("without Git", ""), Entry("in a repository", committed))

	It("reads only the folders that both sides have changed", func() {
		w.begin(`mkdir large; head -c 8M /dev/urandom >large/file; echo a >a`)
		first, second := w.start(`echo b >b`), w.start(`head -c 8M /dev/urandom >large/more`)
		Expect(first.finish()).To(BeEmpty())
		second.save()
		w.store.read = 0
		Expect(second.tryMerge()).To(HaveField("Conflicts", BeEmpty()))
		Expect(w.store.read).To(BeNumerically("<", 3<<20))
	})

	Describe("in a repository", func() {
		BeforeEach(func() { w.begin(someFiles + committed) })

		It("brings each task's commits, uncommitted work, branches and tags to the workspace's branch", func() {
			result := w.together(
				`git checkout -qb one; echo 1 >one; git add one; git commit -qm one; git tag -am tag v1`,
				`echo 2 >two; git add two; git commit -qm two; echo more >>two; git rm -q image`,
				`git checkout -qb one; echo 3 >three; git checkout -qb one-more/x; git add three; git commit -qm three; git branch -f one`)
			result.expectCleanGit()
			Expect(result.sh(`git branch --show-current; git ls-files`)).To(Equal("main\n.gitignore\none\nsrc/a\nsrc/b\nthree\ntwo"))
			Expect(result.sh(`git log --no-merges --format=%s | sort`)).To(Equal("Commit the work of task coder\nfirst\none\nthree\ntwo"))
			Expect(result.sh(`git for-each-ref --format='%(refname:short) %(subject)' | grep -v main`)).To(
				Equal("one one\none-coder three\none-more/x three\nv1 tag"))
		})

		It("makes no merge commit where the head has not moved, and lets a task amend", func() {
			result := w.together(`git commit -q --amend -m better; echo 1 >one; git add one; git commit -qm one`)
			Expect(result.sh(`git log --format=%s`)).To(Equal("one\nbetter"))
			result = w.together(`git checkout -q HEAD~1`)
			Expect(result.sh(`git log --format=%s | sort`)).To(Equal("Merge the work of task coder\nbetter\none"))
		})

		It("runs nothing that a task has planted, and leaves its index, stash, config and hooks behind", func() {
			ran := filepath.Join(w.dir, "ran")
			config := w.start("").sh(`cat .git/config`)
			result := w.together(`sed -i 1s/.*/top/ src/a`, `echo stashed >s; git add s; git stash -q
				sed -i 30s/.*/end/ src/a; echo staged >gone; git add gone; rm gone
				git init -q nested; git -C nested commit -q --allow-empty -m nested
				printf '#!/bin/sh\ntouch `+ran+`\n' >run; chmod +x run
				for dir in . nested; do
					for hook in pre-commit post-merge post-index-change reference-transaction; do cp run $dir/.git/hooks/$hook; done
					for key in core.fsmonitor filter.x.clean merge.x.driver diff.x.textconv; do git -C $dir config $key $PWD/run; done
				done
				echo '* filter=x merge=x diff=x' | tee .git/info/attributes nested/.gitattributes >.gitattributes`)
			result.expectCleanGit()
			Expect(result.sh(`sed -n '1p;30p' src/a; git stash list; find . -name pre-commit -o -name attributes`)).To(Equal("top\nend"))
			Expect(result.sh(`cat .git/config`)).To(Equal(config))
			Expect(result.sh(`cat nested/.git/config`)).NotTo(ContainSubstring("run"))
			Expect(ran).NotTo(BeAnExistingFile())
		})

		It("takes an ignored folder whole from its last writer, and keeps tracked what was added by force", func() {
			w.together(`mkdir build logs; echo 0 >build/old`)
			result := w.together(`echo 1 >build/one; echo 1 | tee logs/one.log same.log kept.log; git add -f kept.log`,
				`echo 2 >build/two; echo 2 | tee logs/two.log same.log`, `touch build/old; echo 3 >three`)
			result.expectCleanGit()
			Expect(result.sh(`echo build/* logs/*; cat same.log; git ls-files '*.log'`)).To(
				Equal("build/old build/two logs/one.log logs/two.log\n2\nkept.log"))
		})

		It("stops tracking a file that a task has taken out of the index, and keeps the file", func() {
			result := w.together(`echo 1 >one`, `git rm -q --cached image; echo image >>.gitignore`)
			result.expectCleanGit()
			Expect(result.sh(`git ls-files image; ls image`)).To(Equal("image"))
		})

		DescribeTable("makes a source newer than what another task has built without its change", func(order ...int) {
			tasks := []*pod{w.start(`echo more >>src/a; touch -d '1 hour ago' src/a`), w.start(`mkdir build; touch -d '1 minute ago' build/out`)}
			for _, i := range order {
				Expect(tasks[i].finish()).To(BeEmpty())
			}
			Expect(w.start("").sh(`find src/a -newer build/out`)).To(Equal("src/a"))
		}, Entry("later", 0, 1), Entry("earlier", 1, 0))

		It("leaves a conflict as a merge in progress, whose abort loses nothing of other tasks", func() {
			late := w.start(`sed -i 5s/.*/mine/ src/a; echo own >own`)
			w.together(`sed -i 5s/.*/theirs/ src/a`)
			Expect(late.finish()).To(Equal([]string{"src/a"}))
			Expect(late.sh(`git status --porcelain; git fsck --no-dangling --no-progress`)).To(Equal("A  own\nUU src/a"))
			late.sh(`git status >/dev/null; git merge --abort`)
			Expect(late.finish()).To(BeEmpty())
			Expect(late.sh(`sed -n 5p src/a`)).To(Equal("theirs"))
		})

		It("does not take excluded files, or a removed .git, for deletions", func() {
			w.exclude = []string{"/src/b"}
			w.head = w.start("").save()
			result := w.together(`echo 1 >one`, `rm -rf .git; echo 2 >two`)
			Expect(result.sh(`git ls-files`)).To(Equal(".gitignore\nimage\none\nsrc/a\nsrc/b\ntwo"))
		})

		It("merges inside a submodule, and commits its new commit", func() {
			w.together(`git init -qb main $HOME/lib; (cd $HOME/lib; seq 30 >f; git add f; git commit -qm lib)
				git -c protocol.file.allow=always submodule -q add $HOME/lib lib`)
			result := w.together(`cd lib; sed -i 1s/.*/top/ f; git commit -qam top`, `sed -i 30s/.*/end/ lib/f`)
			result.expectCleanGit()
			Expect(result.sh(`cd lib; git fsck --no-progress; git status --porcelain; git show HEAD:f | sed -n '1p;30p'`)).To(Equal("top\nend"))
		})

		It("commits LFS files as pointers and converts line ends", func() {
			w.together(`git lfs install --local; git lfs track '*.bin'; echo '*.bat text eol=crlf' >>.gitattributes`)
			result := w.together(`printf 'one\0' >one.bin; git add -A; git commit -qm one`, `printf 'two\0' >two.bin; printf 'a\r\n' >x.bat`)
			result.expectCleanGit()
			Expect(result.sh(`git show HEAD:two.bin`)).To(HavePrefix("version https://git-lfs"))
			Expect(result.sh(`rm *.bin; git checkout -q .; cat one.bin two.bin; git cat-file -s HEAD:x.bat`)).To(Equal("one\x00two\x002"))
		})

		It("refuses a broken repository, and then merges the next task", func() {
			broken := w.start(`echo 1 >one; git add one; git commit -qm one; rm -f .git/objects/$(git rev-parse HEAD | sed 's,..,&/,')`)
			Expect(broken.tryMerge()).Error().To(And(BeAssignableToTypeOf(merge.RefusedError{}), MatchError(ContainSubstring(`".git"`))))
			w.together(`echo 2 >two`).expectCleanGit()
		})
	})

	DescribeTable("keeps a repository sound", func(first string, scripts ...string) {
		w.begin(first)
		result := w.together(scripts...)
		result.expectCleanGit()
		Expect(result.sh(`git ls-files one two`)).To(Equal("one\ntwo"))
	},
		Entry("that two tasks have made", "", `git init -qb main; echo 1 >one`, `git init -qb main; echo 2 >two; git add two; git commit -qm two`),
		Entry("that came after a task began", "echo 0 >zero", `git init -qb main; echo 1 >one`, `echo 2 >two`),
		Entry("with SHA-256", `git init -q --object-format=sha256; git commit -q --allow-empty -m first`, `echo 1 >one`, `echo 2 >two`),
		Entry("with a detached HEAD", someFiles+committed+`; git checkout -q --detach`, `echo 1 >one`, `echo 2 >two`),
		Entry("with files that were never committed", someFiles+committed+`; echo 1 >one`, `echo 2 >two`),
		Entry("that is shallow", `(mkdir $HOME/up; cd $HOME/up; `+someFiles+committed+`; git commit -q --allow-empty -m 2)
			git clone -q --depth 1 file://$HOME/up .`, `echo 1 >one`, `echo 2 >two`),
		Entry("that a task has repacked, with many new files", someFiles+committed,
			`echo 1 >one; git add one; git commit -qm one; git gc -q`, `echo 2 >two; for i in $(seq 150); do echo $i. >":f $i"; done`))
})

var _ = It("A job's changes are applied where the task has not touched the paths, and the rest are listed", func(ctx context.Context) {
	w := newWorld(Default, GinkgoT().TempDir())
	w.begin(someFiles + committed)
	job := w.start(`mkdir build; echo built >build/out; echo job >>src/a; rm src/b image; git status`)
	task := w.start(`echo task >>src/a; echo task >>src/b; git commit -qam task`)
	own, built := task.save(), job.save()
	repo, err := snapshot.Open(ctx, w.store)
	Expect(err).NotTo(HaveOccurred())
	applied, err := merge.Apply(ctx, repo, w.head, own, built)
	Expect(err).NotTo(HaveOccurred())
	Expect(applied.Left).To(Equal([]string{"src/a", "src/b"}))
	task.checkOut(applied.Files)
	Expect(task.sh(`cat build/out; tail -qn1 src/*; git status --porcelain`)).To(Equal("built\ntask\ntask\n D image"))
})
