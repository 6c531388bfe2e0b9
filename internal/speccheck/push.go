package speccheck

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

// checkPush makes sure that a push task has a repository, and files in the store to push there.
func (c *checker) checkPush(task v1alpha1.WorkflowTask) {
	push := task.Push
	if push == nil {
		return
	}
	if c.Lone {
		c.require(false, "push is for a task of a workflow, since it delivers what the tasks before it have written")
		return
	}
	who, workspace := c.subject("task", task.Name), c.Workspace
	c.require(task.Agent == "" && !task.Human && task.ForEach == nil && !task.Finally,
		"%s is a push, and so takes no agent, human, forEach or finally", who)
	c.require(len(task.Outcomes) == 0 && task.OutputSchema == nil,
		"%s is a push, and so takes no outcomes or outputSchema", who)
	c.require(workspace.Git != nil, "%s is a push, and so needs workspace.git", who)
	c.require(workspace.ClaimName == "" && (workspace.Checkpoints == nil || *workspace.Checkpoints),
		"%s pushes files from the store, which has none with workspace.claimName or checkpoints: false", who)
	c.checkBranch(who, "branch", push.Branch)

	request := push.PullRequest
	if request == nil {
		return
	}
	c.checkBranch(who, "pullRequest.base", request.Base)
	c.require(request.Base == "" || request.Base != push.Branch,
		"%s has %q as both its branch and its pull request's base", who, request.Base)
	c.require(workspace.Git == nil || workspace.Git.SecretRef != nil,
		"%s opens a pull request, which needs a token in the Secret of workspace.git.secretRef", who)
}

func (c *checker) checkBranch(who, field, name string) {
	isRef := name == "HEAD" || strings.HasPrefix(name, "refs/")
	c.require(name == "" || !isRef && !notARevision.MatchString(name),
		"%s has %.63q as push.%s, which is not the name of a Git branch", who, name, field)
}

// checkPushedFiles makes sure that each push follows a task that writes, and that where it waits for people, they are
// shown the work of every such task.
func checkPushedFiles(spec *plan.Spec) error {
	isPerson := map[string]bool{}
	for _, def := range spec.Order {
		isPerson[def.ID] = def.Human
		if def.Kind != statelog.KindPush {
			continue
		}
		writers := spec.WritersBefore(def.ID)
		if len(writers) == 0 && !def.OnDemand {
			return fmt.Errorf("task %q has nothing to push; put a task that writes files in its blockedBy", def.ID)
		}
		var approval string
		var shown []string
		for _, blocker := range def.BlockedBy {
			if isPerson[blocker] {
				approval, shown = blocker, append(shown, spec.WritersBefore(blocker)...)
			}
		}
		for _, writer := range writers {
			if approval != "" && !slices.Contains(shown, writer) {
				return fmt.Errorf("task %q would push what %q writes, which %q is not shown; add %q to the blockedBy of %q",
					def.ID, writer, approval, writer, approval)
			}
		}
	}
	return nil
}
