package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// The store has the files, and a volume is a working copy. This file decides when the files leave their volume for
// a new one. A move takes two passes:
//
//  1. Something calls for it, and no lease uses the volume. The planner asks for an Inspection.
//  2. The controller has read the journal, to which no lease can add a checkpoint any more. The planner compares the
//     store with the volume. It names a new claim and has it filled, or notes that the files must stay.
//
// No lease outlives a move, so the journal refuses whatever a runner on the old volume still sends.

const (
	// maxIdleMoves is how often the workspace moves without a task getting to use it.
	maxIdleMoves = 3
	// nodePatience is how long a task waits for a sound node before a move may cost a turn's files. The Pod that
	// holds the room may be stopping, or Kubernetes may bring the volume to another node.
	nodePatience = time.Minute
)

// departure is a reason to leave the volume. Its zero value is none.
type departure struct {
	// why is for people, and node is the one to keep away from, if there is one.
	why, node string
	// urgent is true if the move is worth a turn's files.
	urgent bool
}

// seesVolume reports whether the world tells of the present claim, and not of the one that a move has just left.
func (p *pass) seesVolume() bool { return p.world.Volume.Moves == p.Scope.Workspace.Moves }

// volumeMissing reports whether the claim that the files were on has been deleted.
func (p *pass) volumeMissing() bool {
	workspace := p.Scope.Workspace
	return p.seesVolume() && workspace.HadVolume() && workspace.UID != p.world.Volume.UID
}

func (p *pass) hasVolume() bool {
	workspace := p.Scope.Workspace
	return p.seesVolume() && workspace.HadVolume() && workspace.UID == p.world.Volume.UID
}

// FilesLeased reports whether a lease may use the workspace.
func (s *State) FilesLeased() bool {
	return s.anyCurrent(func(round *Round) bool { return round.hasRunner() && round.UsesFiles() })
}

// UsesFiles reports whether the round's Pods mount the workspace.
func (r *Round) UsesFiles() bool { return r.Def != nil && r.Def.Agent != nil && r.Def.Agent.UsesFiles }

// inspection returns what the controller has found, once nothing uses the volume. Until then it asks for that.
func (p *pass) inspection() *Inspection {
	if p.FilesLeased() {
		return nil
	}
	inspection := p.world.Volume.Inspection
	if inspection == nil {
		p.decision.Inspect = true
	}
	return inspection
}

// mayMove reports whether anything can make the files leave a volume that exists.
func (p *pass) mayMove() bool {
	workspace := p.Scope.Workspace
	mayLeave := workspace.Lag != statelog.LagWork && workspace.IdleMoves < maxIdleMoves
	return p.hasVolume() && p.Spec.Checkpoints() && mayLeave
}

// moveIfCalledFor takes the files to a new volume if a round that is ready cannot get at them where they are.
func (p *pass) moveIfCalledFor() {
	workspace := &p.Scope.Workspace
	if !p.mayMove() {
		return
	}
	call := p.callToMove()
	if call.why == "" || !call.urgent && workspace.Lag != "" || p.inspection() == nil {
		return
	}

	found := p.compareWithStore(p.world.Past)
	switch {
	case found.lag == statelog.LagWork:
		p.keepVolume(found, call.why+", and the workspace cannot move")
	case found.lag != "" && !call.urgent:
		workspace.Lag = found.lag
	default:
		workspace.IdleMoves++
		p.leaveVolume(found, call, statelog.WorkspaceMoved)
	}
}

// callToMove returns the first reason that a ready round has for a move.
func (p *pass) callToMove() departure {
	needsFiles := func(round *Round) bool { return round.isReady() && round.UsesFiles() }
	volume := p.world.Volume
	// Work that can be done where the files are comes first.
	canStart := func(round *Round) bool { return needsFiles(round) && p.poolIsConnected(round) }
	if !p.Scope.Workspace.Preparing && p.anyCurrent(canStart) {
		return departure{}
	}
	for round := range p.currentRounds() {
		if !needsFiles(round) {
			continue
		}
		if fault := volume.NodeFault; fault.Node != "" {
			return departure{why: fault.Message, node: fault.Node, urgent: true}
		}
		misplaced := p.pool(round).Misplaced
		if p.Scope.Workspace.Preparing {
			misplaced = volume.Misplaced
		}
		if misplaced != "" {
			stuck := round.Attempt.Stuck
			return departure{why: misplaced, urgent: !stuck.IsZero() && p.due(stuck.Add(nodePatience))}
		}
	}
	return departure{}
}

// poolIsConnected reports whether a runner that could take the round is at hand, busy or not.
func (p *pass) poolIsConnected(round *Round) bool {
	key := p.pool(round).Key
	return slices.ContainsFunc(p.world.Runners, func(runner Runner) bool {
		return runner.Pool == key && runner.Connected && !runner.HungUp && !runner.Loss.Exists()
	})
}

// recoverDeletedVolume brings the files of a deleted volume back from the store. It reports false if the store
// cannot make up for that volume.
func (p *pass) recoverDeletedVolume() (recoverable bool) {
	workspace := p.Scope.Workspace
	hadFiles := workspace.Checkpoint != "" || slices.ContainsFunc(p.Rounds, func(round *Round) bool {
		return round.hasWorked() && round.UsesFiles()
	})
	if p.Spec == nil || !p.Spec.Checkpoints() || !hadFiles {
		return false
	}
	// Kubernetes keeps the volume for the Pods that have it, so their tasks go on and save their files.
	if p.inspection() == nil {
		return true
	}
	found := p.compareWithStore(p.world.Past)
	if found.lag == statelog.LagWork {
		return false
	}
	p.leaveVolume(found, departure{why: "the workspace's volume was deleted"}, statelog.WorkspaceMoved)
	return true
}

// settleVolume comes last in a pass, when it is known whether the volume is in use or of no more use.
func (p *pass) settleVolume() {
	workspace := &p.Scope.Workspace
	switch {
	case p.FilesLeased():
		// The next checkpoint may bring the store up to date.
		workspace.Move, workspace.IdleMoves, workspace.Lag = statelog.Move{}, 0, ""
	case p.volumeMissing():
		// Its last lease may have ended in this very pass.
		p.decision.Inspect = true
	case p.Spec != nil && p.Scope.Phase.Ended() && !p.Scope.Invalid:
		workspace.IdleMoves = 0
		p.expireVolume()
	}
}

// expireVolume gives up the volume of a scope that has ended, once its retention has run out.
func (p *pass) expireVolume() {
	retention := p.Spec.Workspace.Retention
	if p.Spec.Checkpoints() {
		retention = cmp.Or(retention, p.world.Volume.DefaultRetention)
	}
	mayExpire := retention != "" && p.hasVolume() && p.Scope.Workspace.Lag == ""
	if !mayExpire || !p.due(p.Scope.Ended.Add(retention.Or(0))) {
		return
	}
	inspection := p.inspection()
	if inspection == nil {
		return
	}
	if !p.Spec.Checkpoints() {
		p.decision.DeleteVolume = true
		return
	}

	found := p.compareWithStore(p.world.Past)
	if inspection.Damage != "" {
		found.lag, found.why = statelog.LagWork, inspection.Damage
	}
	why := fmt.Sprintf("the retention of %s has run out", retention)
	if found.lag != "" {
		p.keepVolume(found, why+", and the volume stays")
		return
	}
	p.leaveVolume(found, departure{why: why}, statelog.WorkspaceReleased)
	p.Scope.Workspace.Move.Verified = true
}

// keepVolume notes that the store is behind, so that this is told once and not looked into again.
func (p *pass) keepVolume(found comparison, what string) {
	p.Scope.Workspace.Lag = found.lag
	detail := OneLine(what+": "+found.why, statusMessage)
	p.tell(statelog.Transition{Cause: statelog.WorkspaceKept, Detail: detail})
}

// leaveVolume names a new claim, and has it filled from the store.
func (p *pass) leaveVolume(found comparison, call departure, cause statelog.Cause) {
	workspace := &p.Scope.Workspace
	stays := found.lag != "" && !p.volumeMissing()
	if stays {
		workspace.Kept = new(append(workspace.KeptClaims(), workspace.Moves))
	}
	nameNewClaim(workspace, call)
	if found.files.Checkpoint != "" {
		prepare(workspace, found.files.Checkpoint)
	} else {
		// No task has changed the files, so they are made as at the start.
		workspace.Source, workspace.Checkpoint = "", ""
		p.askForClone()
	}

	account := []string{workspace.Move.Why}
	if cause == statelog.WorkspaceMoved {
		account = append(account, "the files go from the store to a new volume")
	} else {
		account = append(account, "the volume is deleted, and the store has its files")
	}
	for _, loss := range found.losses {
		loss.files.Move = workspace.Moves
		loss.round.LostFiles = statelog.LostFiles{Run: loss.round.Attempt.RunID, LostFiles: loss.files}
	}
	if len(found.losses) > 0 {
		account = append(account, "lost: "+describeLosses(found.losses))
	}
	if stays {
		account = append(account, "the old volume stays, since the store lacks some of it")
	}
	p.tell(statelog.Transition{Cause: cause, Detail: OneLine(strings.Join(account, "; "), statusMessage)})
}

func nameNewClaim(workspace *statelog.Workspace, call departure) {
	const whyLength = 512
	workspace.Moves++
	earlier := workspace.Move.FaultyNodes()
	workspace.Move = statelog.Move{Why: OneLine(call.why, whyLength), Node: call.node}
	if len(earlier) > 0 {
		workspace.Move.EarlierNodes = &earlier
	}
	workspace.UID, workspace.Gone, workspace.Lag = "", false, ""
}

// workspaceWait returns what keeps a round that uses files from them, if anything does.
func (p *pass) workspaceWait(round *Round) wait {
	workspace, volume := p.Scope.Workspace, p.world.Volume
	const mustWait = "; the workspace moves once no task or job uses its volume"
	var message string
	switch {
	case !p.seesVolume():
		message = movingMessage(workspace)
	case p.volumeMissing():
		message = "the workspace's volume was deleted" + mustWait
	case volume.NodeFault.Node != "" && p.mayMove() && !p.poolIsConnected(round):
		message = volume.NodeFault.Message + mustWait
	case !workspace.Preparing:
		return wait{}
	default:
		message = cmp.Or(p.stranded().Message, volume.Problem, movingMessage(workspace))
	}
	return wait{kind: forWorkspace, problem: Problem{v1alpha1.ReasonPreparingWorkspace, message}}
}

func movingMessage(workspace statelog.Workspace) string {
	if workspace.Move.Why == "" {
		return "waiting for the workspace's files"
	}
	return "filling a new volume with the workspace's files, since " + workspace.Move.Why
}

// stranded explains a wait for a volume whose node is of no use, and whose files cannot leave it.
func (p *pass) stranded() Problem {
	fault, workspace := p.world.Volume.NodeFault, p.Scope.Workspace
	var why string
	switch {
	case fault.Node == "" || !p.hasVolume():
		return Problem{}
	case !p.Spec.Checkpoints():
		why = "it has no checkpoints"
	case workspace.Lag == statelog.LagWork:
		why = "the store lacks files that only its volume has"
	case workspace.IdleMoves >= maxIdleMoves:
		why = fmt.Sprintf("it has done so %d times in vain", workspace.IdleMoves)
	default:
		return Problem{}
	}
	message := fmt.Sprintf("%s, and the workspace cannot move, since %s; waiting for the node or for its volume",
		fault.Message, why)
	return Problem{v1alpha1.ReasonWorkspaceUnavailable, message}
}

// awaitWorkspace has a new volume made where the first round that waits for it can run. That round's Pod starts
// while the files come, so that the volume is attached once.
func (s *scheduler) awaitWorkspace(round *Round) {
	agent := round.Def.Agent.Name
	s.decision.WorkspaceFor = cmp.Or(s.decision.WorkspaceFor, agent)
	filling := s.seesVolume() && s.world.Volume.Filling && s.Scope.Workspace.Move.Why != ""
	if filling && agent == s.decision.WorkspaceFor {
		s.demandOf(s.demands, round).now++
	}
}

// lostFiles returns what a round's conversation wrote and a move has lost, or nil.
func (s *State) lostFiles(round *Round) *protocol.LostFiles {
	if round.LostFiles.Move != 0 && round.LostFiles.Run == round.Attempt.RunID {
		return new(round.LostFiles.LostFiles)
	}
	origin := round.Lead.From
	for _, point := range origin.Chain() {
		lost := s.byKey[origin.Round].LostFiles
		// A rewind to before the turn has taken its writes out of the conversation too.
		if lost.Run == point.RunID && (point.Turn == 0 || lost.Turn != 0 && point.Turn > lost.Turn) {
			return &lost.LostFiles
		}
		origin = origin.Earlier
	}
	return nil
}
