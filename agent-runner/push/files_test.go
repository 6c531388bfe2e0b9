package push_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/gitserver"
)

var _ = Describe("What is pushed", func() {
	It("is the stored files byte for byte, on top of the agents' commits", func() {
		w := newWorkflow(`for f in kept edited removed run folder link; do echo $f >$f; done; mkdir file; echo in >file/in`)
		w.agent(`echo first >edited; git commit -qam First; echo second >edited; rm removed; chmod +x run
			rm -r folder file link; mkdir folder; echo in >folder/in; echo file >file; ln -s /etc/passwd link
			head -c 700000 /dev/urandom >binary; printf 'a\r\nb' >$'odd \n"name\xff'; touch ./:colon ./-dash; mkdir empty`)
		stored := w.task.Push.Files.After
		tree := w.agent(`git add -A; git write-tree; echo later >edited`)
		w.task.Push.Files.After = stored

		pushed := w.pushes()
		Expect(w.forge.Run("git rev-parse work^{tree}")).To(Equal(tree))
		Expect(w.log()).To(Equal("Commit the rest of the work of wf\nFirst\nStart"))
		Expect(w.pushes()).To(Equal(pushed), "a resume makes the same commit")
	})

	It("is the agents' own commit if that has the files, and one commit with squash", func() {
		w := newWorkflow("")
		head := w.agent(`git switch -qc topic; echo secret >a; git add .; git commit -qm One
			echo public >a; git commit -qam Two; git gc -q; git rev-parse HEAD`)
		Expect(w.pushes().Commit).To(Equal(head))
		w.task.Push.Squash, w.task.Subject, w.task.Description = true, "Add a", "It was missing."
		w.pushes()
		Expect(w.forge.Run("git log --format=%an:%B main..work; git show work:a")).
			To(Equal("Belay:Add a\n\nIt was missing.\n\npublic"))
	})

	DescribeTable("is one commit if the history is of no use", func(script string) {
		w := newWorkflow("echo start >a")
		w.agent("echo changed >a; " + script)
		Expect(w.pushes().Notes).To(ConsistOf(ContainSubstring("in one commit")))
		Expect(w.log() + " " + w.forge.Run("git show work:a")).To(Equal("The work of wf\nStart changed"))
	},
		Entry("since it was rewritten", `git commit -qam Other --amend`),
		Entry("since it was deleted", `rm -rf .git`),
		Entry("since an object is not what its name says", `echo evil >b; git add .; git commit -qm Forged
			file() { git rev-parse $1 | sed 's,..,.git/objects/&/,'; }; cp -f $(file HEAD:b) $(file HEAD:a)`),
	)

	DescribeTable("is one commit if the agents' have more than the result", func(approved bool, script, cause string) {
		w := newWorkflow("echo start >a")
		w.task.Push.Approved = approved
		w.agent(`commit() { git add -A; git commit -qm Step; }; ` + script + `; echo end >>a; commit`)
		Expect(w.pushes().Notes).To(ConsistOf(ContainSubstring(cause)))
		Expect(w.log() + " " + w.forge.Run("git show work:a")).To(Equal("Step\nStart start\nend"))
	},
		Entry("in a file that was taken back", false, `echo key >key; commit; rm key`, `"key" that is not in the result`),
		Entry("in a merged branch", false,
			`git switch -qc side; echo key >key; commit; git switch -q -; git merge -q -s ours side`, `"key" that is not`),
		Entry("in a CI file", false, `cp a Jenkinsfile; commit; rm Jenkinsfile`, `the CI file "Jenkinsfile"`),
		Entry("in a line that no person was shown", true, `echo key >>a; commit; echo start >a`, `"a" that was not approved`),
	)

	It("is the agents' commits behind an approval, if they have only lines that were shown", func() {
		w := newWorkflow("seq 9 >a")
		w.task.Push.Approved = true
		head := w.agent(`git switch -qc side; sed -i s/1/one/ a; echo b >b; git add .; git commit -qm One; git switch -q -
			sed -i s/9/nine/ a; git commit -qam Nine; git merge -q --no-edit side >/dev/null
			git mv b c; git commit -qm Move; git rev-parse HEAD`)
		Expect(w.pushes()).To(And(HaveField("Commit", head), HaveField("Notes", BeEmpty())))
	})

	It("leaves out what is ignored or excluded, and says so", func() {
		w := newWorkflow(`mkdir vendor; echo x >vendor/x; echo old >tracked.log; git add .
			printf '*.log\nbuild/\n!keep.log\n' >.gitignore`)
		w.exclude = []string{"vendor"}
		w.agent(`mkdir -p build/deep sub; touch build/deep/out a.log keep.log forced.log sub/tmp; echo tmp >sub/.gitignore
			echo new >tracked.log; echo y >vendor/x; git add -f forced.log vendor; git commit -qm Force`)
		Expect(w.pushes().Notes).To(ConsistOf(`left out, as .gitignore asks: "a.log" and 2 more`,
			ContainSubstring(`a change to "vendor/x" that is not in the result`)))
		Expect(w.changes()).To(Equal("A\tforced.log\nA\tkeep.log\nA\tsub/.gitignore\nM\ttracked.log"))
	})

	It("has its line ends converted only by the rules that were cloned", func() {
		w := newWorkflow(`echo '*.bat eol=crlf' >.gitattributes; echo one >edited.bat; echo one >kept.bat`)
		w.agent(`printf 'two\r\n' >>edited.bat; printf '$Id: 7 $\r\n' >new.txt
			echo '*.txt text eol=crlf ident working-tree-encoding=UTF-16' >>.gitattributes`)
		w.pushes()
		Expect(w.changes()).To(Equal("M\t.gitattributes\nM\tedited.bat\nA\tnew.txt"))
		Expect(w.forge.Run("git cat-file -p work:new.txt; git cat-file -p work:edited.bat")).To(Equal("$Id: 7 $\r\none\ntwo"))
	})

	It("is nothing if nothing has changed, if Git cannot hold a path, or if the store is behind", func() {
		w := newWorkflow("echo out >.gitignore")
		w.agent(`touch out; git commit -qm Empty --allow-empty`)
		w.isRefused(protocol.ReasonNothingToPush, "changed no file")
		w.agent(`mkdir .GIT; touch .GIT/config a`)
		w.isRefused(protocol.ReasonPushFailed, `Git cannot hold ".GIT/config"`)
		w.task.Push.Files.Behind = "the store lacks files that code has finished with"
		w.isRefused(protocol.ReasonPushFailed, "the store lacks files")
	})

	It("changes CI files only with leave", func() {
		w := newWorkflow("echo start >.gitlab-ci.yml")
		for _, script := range []string{
			"mkdir -p .github/workflows; touch .github/workflows/a.yml", "ln -s elsewhere .github", "rm .gitlab-ci.yml",
		} {
			w.agent("git clean -qfd; " + script)
			w.isRefused(protocol.ReasonCIChanged, "set push.allowCIChanges")
		}
		w.task.Push.AllowCIChanges = true
		w.pushes()
		w.task.Push.AllowCIChanges = false
		w.agent("git checkout -q .; mkdir .github; touch .github/README.md")
		w.pushes()
	})

	It("runs nothing that an agent has planted, and shows the credential to no address of its choice", func() {
		w := newWorkflow(`echo start >a; echo large >large.bin; lfs large.bin`)
		// The other server would accept the same password, and is on the same host.
		other := gitserver.Start("127.0.0.1", "git commit -qm Other --allow-empty")
		planted := GinkgoT().TempDir()
		w.agent(`planted=` + planted + ` other=` + other.URL + ` lfs=` + other.LFSURL() + `
			echo evil >a; git commit -qam Evil; evil=$(git rev-parse HEAD); git reset -q --hard HEAD^
			echo good >a; echo larger >large.bin; git commit -qam Good
			git replace HEAD $evil; git replace HEAD^ $evil; git rev-parse HEAD >.git/info/grafts
			printf '#!/bin/sh\ntouch %s/ran\n' $planted >run; chmod +x run; cp run git-lfs; cp run $planted/run
			for hook in pre-push pre-commit post-checkout reference-transaction post-index-change; do
				cp run .git/hooks/$hook
			done
			echo '* filter=evil diff=evil' | tee .git/info/attributes >.gitattributes
			echo 'large.bin filter=lfs' >>.gitattributes
			echo ` + other.Dir + `/.git/objects >.git/objects/info/alternates
			echo $other/objects >.git/objects/info/http-alternates
			git config -f .lfsconfig lfs.url $lfs; git config -f .lfsconfig lfs.pushurl $lfs
			git config -f .gitmodules submodule.evil.path evil; git config -f .gitmodules submodule.evil.url $other
			for key in remote.origin.url remote.origin.pushurl lfs.url http.proxy; do git config $key $other; done
			for key in filter.evil.clean filter.lfs.clean credential.helper core.fsmonitor core.sshCommand \
				core.alternateRefsCommand uploadpack.packObjectsHook gpg.program; do git config $key $planted/run; done`)
		w.pushes()
		Expect(planted + "/ran").NotTo(BeAnExistingFile())
		Expect(other.Requests.Load()).To(BeZero())
		Expect(w.log()).To(Equal("Commit the rest of the work of wf\nGood\nStart"))
		Expect(w.forge.Run("git show work:a; git for-each-ref --format='%(refname)'; cat .git/lfs/* | sort")).
			To(Equal("good\nrefs/heads/main\nrefs/heads/work\nlarge\nlarger"))
	})
})
