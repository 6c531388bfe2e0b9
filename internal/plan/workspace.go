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
func (s *State) filesInUse() bool {
	for _, t := range s.current {
		if t.hasWorked() && t.Def.Agent != nil && t.Def.Agent.UsesFiles {
			return !s.Root.Workspace.Gone
		}
	}
	return false
}

// hasWorked reports whether the round's conversation has been on a runner.
func (t *Task) hasWorked() bool { return t.Leases > 0 || t.From != nil }

// CheckEdit refuses a spec that would swap the files under tasks that have used them.
func (s *State) CheckEdit(spec *Spec) error {
	if source := s.Root.Workspace.Source; spec != nil && source != "" && source != workspaceSource(spec) && s.filesInUse() {
		return errors.New("workspace.claimName and workspace.git's url and revision cannot change once a task has used the files; " +
			"undo the edit, or apply it under a new name")
	}
	return nil
}

// checkWorkspace notices a volume that has been prepared or lost.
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
}

// prepareWorkspace asks for the clone, again if the repository has changed before any task used it.
func (p *pass) prepareWorkspace() {
	w, spec := &p.Root.Workspace, p.Spec
	if source := workspaceSource(spec); w.Source != source && !w.Gone {
		if w.Source, w.Preparing = "", false; spec.UsesFiles() {
			if w.Source = source; spec.Workspace.Git != nil {
				w.prepare("")
			}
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
		if t.hasWorked() && t.writesFiles() {
			ids = append(ids, p.declared(t))
		}
	}
	p.note(nil, true, "WorkspaceReplaced", "the workspace's volume is gone, so the tasks that wrote to it run again")
	return ids
}

var workspaceLost = Standing{v1alpha1.Failed, "WorkspaceLost",
	"the workspace's volume was deleted; a retry runs the tasks that wrote to it again"}
