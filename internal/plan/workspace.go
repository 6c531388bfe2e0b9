package plan

import (
	"errors"

	"belay.dev/belay/internal/statelog"
)

// prepare asks for a Pod that restores a checkpoint or, given none, clones the repository.
func prepare(workspace *statelog.Workspace, checkpoint string) {
	workspace.Preparing = true
	workspace.Checkpoint, workspace.InputFiles = checkpoint, ""
	workspace.Lag = ""
	workspace.Preparations++
}

// askForInputFiles asks for a Pod that puts the user's files into the workspace, if there are any.
func (p *pass) askForInputFiles() {
	if files := p.Spec.Workspace.Files; files != "" {
		prepare(&p.Scope.Workspace, "")
		p.Scope.Workspace.InputFiles = files
	}
}

// workspaceSource identifies where a spec's files come from.
func workspaceSource(spec *Spec) string {
	parts := []string{spec.Workspace.ClaimName}
	if git := spec.Workspace.Git; git != nil {
		parts = append(parts, git.URL, git.Revision)
	}
	if spec.Workspace.Files != "" {
		parts = append(parts, spec.Workspace.Files)
	}
	return digest(parts)
}

// filesInUse reports whether a current round has worked on the files of the present volume.
func (s *State) filesInUse() bool {
	return !s.Scope.Workspace.Gone && s.anyCurrent(func(round *Round) bool {
		return round.hasWorked() && round.UsesFiles()
	})
}

// hasWorked reports whether the round's conversation has been on a runner.
func (r *Round) hasWorked() bool { return r.Attempt.Leases > 0 || r.Lead.From != nil || r.Copy.Taken }

// writesFiles reports whether the round's agent may change files. Of a task that is gone, that is not known.
func (r *Round) writesFiles() bool {
	if r.Kind == statelog.KindFanOut {
		return false
	}
	return r.Def == nil || r.Def.Agent != nil && r.Def.Agent.WritesFiles
}

// CheckEdit refuses a spec that would swap the files under tasks that have used them.
func (s *State) CheckEdit(spec *Spec) error {
	if spec != nil && s.Spec != nil && spec.Workspace.Isolated != s.Spec.Workspace.Isolated {
		return errors.New("workspace.isolated cannot be changed; undo the edit, or apply it under a new name")
	}
	source := s.Scope.Workspace.Source
	if spec == nil || source == "" || source == workspaceSource(spec) || !s.filesInUse() {
		return nil
	}
	return errors.New("workspace.claimName, workspace.files and workspace.git's url and revision cannot change once " +
		"a task has used the files; undo the edit, or apply it under a new name")
}

// watchVolume notices a volume that has been prepared, made or lost.
func (p *pass) watchVolume() {
	workspace, volume := &p.Scope.Workspace, p.world.Volume
	if !p.seesVolume() {
		return
	}
	if volume.Prepared && workspace.Preparing {
		workspace.Preparing = false
		cloned := workspace.Checkpoint == "" && workspace.InputFiles == ""
		if p.Spec.Workspace.Isolated {
			p.setFirstHead(volume.FirstHead)
		} else if cloned {
			p.askForInputFiles()
		}
	}
	switch {
	case workspace.UID == volume.UID || workspace.Gone:
	case workspace.UID == "":
		workspace.UID = volume.UID
	case p.recoverDeletedVolume():
	case p.filesInUse():
		workspace.Gone = true
	default:
		// Nothing is lost with it, but the next volume needs the clone too.
		workspace.UID, workspace.Source = volume.UID, ""
	}
}

// preparationFailed reports whether the clone or the restore that is still wanted has failed for good.
func (p *pass) preparationFailed() bool {
	workspace := p.Scope.Workspace
	// The controller looked at the Pod before this pass could ask for another, or change the repository.
	samePod := workspace.Preparations == p.savedScope.Workspace.Preparations && p.newSpec == nil
	return workspace.Preparing && samePod && p.world.Volume.Failed
}

// askForClone asks for the clone, and does so again if the repository has changed before any task used it.
func (p *pass) askForClone() {
	workspace, source := &p.Scope.Workspace, workspaceSource(p.Spec)
	if workspace.Source == source || workspace.Gone {
		return
	}
	workspace.Source, workspace.Preparing = "", false
	p.setFirstHead("")
	if !p.Spec.UsesFiles() {
		return
	}
	workspace.Source = source
	if p.Spec.Workspace.Git != nil {
		prepare(workspace, "")
	} else {
		p.askForInputFiles()
	}
}

// replaceLostVolume goes over to a new volume if the old one is gone, and returns the declared tasks that must
// then make their files again.
func (p *pass) replaceLostVolume() (ids []string) {
	workspace := &p.Scope.Workspace
	if !workspace.Gone {
		return nil
	}
	*workspace = statelog.Workspace{
		UID: p.world.Volume.UID, Preparations: workspace.Preparations, Moves: workspace.Moves, Kept: workspace.Kept,
	}
	for round := range p.currentRounds() {
		if round.hasWorked() && round.writesFiles() {
			ids = append(ids, p.declaredAncestor(round))
		}
	}
	p.tell(statelog.Transition{Cause: statelog.WorkspaceReplaced})
	return ids
}
