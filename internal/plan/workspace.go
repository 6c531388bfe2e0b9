package plan

import (
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
)

// WorkspaceState follows the workspace's volume.
type WorkspaceState struct {
	// UID is that of the claim which holds the files.
	UID types.UID `json:"uid,omitempty"`
	// Gone is true once that claim has been deleted.
	Gone bool `json:"gone,omitempty"`
	// Source identifies the claim name and repository that the files came from.
	Source string `json:"source,omitempty"`
	// Preparing is true while a Pod of its own must restore Checkpoint, or with none clone the
	// repository. Preparations counts those, and names the Pod.
	Preparing    bool   `json:"preparing,omitempty"`
	Checkpoint   string `json:"checkpoint,omitempty"`
	Preparations int    `json:"preparations,omitempty"`
}

// Volume is what the controller sees of the workspace.
type Volume struct {
	// UID is the claim's, if it exists and is not being deleted.
	UID types.UID
	// Prepared is true once the Pod of the last preparation has succeeded.
	Prepared bool
	// Problem says why it has not.
	Problem string
}

func (w *WorkspaceState) prepare(checkpoint string) {
	w.Preparing, w.Checkpoint = true, checkpoint
	w.Preparations++
}

func workspaceSource(spec *Spec) string {
	parts := []string{spec.Workspace.ClaimName}
	if git := spec.Workspace.Git; git != nil {
		parts = append(parts, git.URL, git.Revision)
	}
	return digest(parts)
}

// filesInUse reports whether a task has worked on the files of the present volume.
func (p *pass) filesInUse() bool {
	for _, t := range p.current {
		if t.Leases > 0 && t.Def.Agent != nil && t.Def.Agent.UsesFiles {
			return !p.Root.Workspace.Gone
		}
	}
	return false
}

// checkWorkspace notices a volume that has been prepared or lost, and refuses an edit that would
// swap the files under finished tasks.
func (p *pass) checkWorkspace() {
	w := &p.Root.Workspace
	if w.Preparing && p.w.Workspace.Prepared {
		w.Preparing = false
	}
	if w.UID != p.w.Workspace.UID && !w.Gone {
		if w.Gone = w.UID != "" && p.filesInUse(); !w.Gone {
			if w.UID != "" {
				w.Source = ""
			}
			w.UID = p.w.Workspace.UID
		}
	}
	if spec := p.w.Spec; spec != nil && w.Source != "" && w.Source != workspaceSource(spec) && p.filesInUse() {
		p.w.Spec, p.w.Invalid = nil, errors.New(
			"workspace.claimName and workspace.git's url and revision cannot change once a task has used the files; undo the edit, or apply it under a new name")
	}
}

// prepareWorkspace asks for the clone, again if the repository has changed before any task used it.
func (p *pass) prepareWorkspace() {
	w, spec := &p.Root.Workspace, p.Spec
	if source := workspaceSource(spec); w.Source != source && !w.Gone && spec.UsesFiles() {
		if w.Source, w.Preparing = source, false; spec.Workspace.Git != nil {
			w.prepare("")
		}
	}
}

// reopenWorkspace starts on a new volume if the old one is gone, and returns the tasks that must
// then make their files again.
func (p *pass) reopenWorkspace() (ids []string) {
	w := &p.Root.Workspace
	if !w.Gone {
		return nil
	}
	*w = WorkspaceState{UID: p.w.Workspace.UID, Preparations: w.Preparations}
	for _, t := range p.live() {
		if t.Leases > 0 && t.writesFiles() {
			ids = append(ids, p.declared(t))
		}
	}
	p.note(nil, true, "WorkspaceReplaced", "the workspace's volume is gone, so the tasks that wrote to it run again")
	return ids
}

var workspaceLost = Standing{v1alpha1.Failed, "WorkspaceLost",
	"the workspace's volume was deleted; a retry runs the tasks that wrote to it again"}
