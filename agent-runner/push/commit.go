package push

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
)

// commit is what is pushed.
type commit struct {
	id string
	// title sums up all that is new since the base.
	title string
}

// ciPath fits the files that define jobs, in the places where the common CI services look by default.
var ciPath = regexp.MustCompile(`(?is)^(` +
	`\.(github|gitea|forgejo)(/(workflows|actions)(/.*)?)?|\.gitlab(/ci(/.*)?)?|(.*/)?[^/]*\.gitlab-ci\.ya?ml|` +
	`\.(circleci|buildkite|woodpecker|tekton|semaphore|teamcity|azure-pipelines)(/.*)?|(.*/)?Jenkinsfile[^/]*|` +
	`\.?(azure-pipelines|bitbucket-pipelines|appveyor|cloudbuild|buildspec)\.ya?ml|` +
	`\.(travis|drone|woodpecker|cirrus)\.(ya?ml|star|jsonnet))$`)

// commit returns the commit that has the stored files. That is the agents' last, or else one more on top of it.
func (r *repository) commit(ctx context.Context) (made commit, err error) {
	tree, err := r.tree(ctx)
	if err != nil {
		return made, err
	}
	if err := r.checkChanges(ctx, tree); err != nil {
		return made, err
	}

	parent := r.head
	if r.head != r.base && (r.head == "" || r.base != "" && !r.descends(ctx, r.head, r.base)) {
		r.note("the files are in one commit, since the history cannot be read or does not go on from the clone's")
		parent = r.base
	}
	made.title, err = r.title(ctx, parent)
	if err != nil {
		return made, err
	}
	parent, err = r.unlessSquashed(ctx, parent, tree)
	if err != nil {
		return made, err
	}
	if parent != r.base {
		if err := r.keepCommittedLarge(ctx); err != nil {
			return made, err
		}
	}
	committed, err := r.treeOf(ctx, parent)
	if err != nil || committed == tree {
		made.id = parent
		return made, err
	}
	subject := made.title
	if parent != r.base {
		subject = cmp.Or(r.assignment.Subject, "Commit the rest of the work of "+r.assignment.Workflow)
	}
	made.id, err = r.commitTree(ctx, tree, parent, subject)
	return made, err
}

// unlessSquashed returns the base in place of the agents' last commit if their commits are not to be pushed.
func (r *repository) unlessSquashed(ctx context.Context, last, tree string) (string, error) {
	if r.wanted.Squash || last == r.base {
		return r.base, nil
	}
	beyond, err := r.beyondResult(ctx, tree)
	if err != nil || beyond == "" {
		return last, err
	}
	r.note("the files are in one commit, since the agents' commits have %s", beyond)
	return r.base, nil
}

// checkChanges refuses a tree that is the base's, or that changes CI files without leave.
func (r *repository) checkChanges(ctx context.Context, tree string) error {
	cloned, err := r.treeOf(ctx, r.base)
	if err != nil {
		return err
	}
	if tree == cloned {
		return Failure{protocol.ReasonNothingToPush, lasting("the tasks before it have changed no file that Git tracks")}
	}
	if r.wanted.AllowCIChanges {
		return nil
	}
	listing, err := r.run(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none",
		cloned, tree)
	if err != nil {
		return err
	}
	changed := slices.DeleteFunc(splitZeros(listing), func(at string) bool { return !ciPath.MatchString(at) })
	if len(changed) > 0 {
		return Failure{protocol.ReasonCIChanged, lasting("the work changes %s, and CI jobs run with the repository's "+
			"secrets; read the diff, and set push.allowCIChanges to push it", someOf(changed))}
	}
	return nil
}

// title returns the task's subject, or else that of the first commit between the base and a later one.
func (r *repository) title(ctx context.Context, last string) (string, error) {
	const longest = 200
	title := r.assignment.Subject
	if title == "" && last != r.base {
		args := []string{"log", "--reverse", "--topo-order", "--no-merges", "--no-show-signature", "--format=%s", last}
		if r.base != "" {
			args = append(args, "^"+r.base)
		}
		subjects, err := r.run(ctx, args...)
		if err != nil {
			return "", err
		}
		title, _, _ = strings.Cut(subjects, "\n")
	}
	title = strings.Join(strings.Fields(strings.ToValidUTF8(title, "")), " ")
	return protocol.Cut(cmp.Or(title, "The work of "+r.assignment.Workflow), longest), nil
}

// commitTree makes the same commit each time that a round calls it.
func (r *repository) commitTree(ctx context.Context, tree, parent, subject string) (string, error) {
	command := r.command("-c", "user.name=Belay", "-c", "user.email=agent@belay.invalid",
		"commit-tree", "--no-gpg-sign", tree)
	if parent != "" {
		command.Args = append(command.Args, "-p", parent)
	}
	date := fmt.Sprintf("@%d +0000", r.wanted.Time.Unix())
	command.Env = []string{"GIT_AUTHOR_DATE=" + date, "GIT_COMMITTER_DATE=" + date}
	return r.feed(ctx, strings.TrimSpace(subject+"\n\n"+r.assignment.Description)+"\n", command)
}
