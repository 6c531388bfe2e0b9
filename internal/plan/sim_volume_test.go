package plan_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/plan"
)

// inspectVolume does before a pass what the controller does for the planner's moves.
func (s *sim) inspectVolume() {
	workspace, volume := s.state.Scope.Workspace, &s.world.Volume
	missing := workspace.UID != "" && !workspace.Gone && workspace.UID != volume.UID
	volume.Inspection = nil
	if (s.last.Inspect || missing) && !s.state.FilesLeased() && !s.volumeBusy {
		volume.Inspection = &plan.Inspection{Damage: s.damage}
	}
}

// tendVolume makes the claim that the planner has named, and reports whether another pass is due.
func (s *sim) tendVolume() (again bool) {
	scope, volume := s.state.Scope, &s.world.Volume
	switch {
	case scope.Workspace.Moves != volume.Moves:
		*volume = plan.Volume{Moves: scope.Workspace.Moves, DefaultRetention: volume.DefaultRetention}
		for name, pool := range s.world.Pools {
			s.world.Pools[name] = plan.Pool{Key: pool.Key, ModelProblem: pool.ModelProblem}
		}
		return true
	case volume.Moves > 0 && volume.UID == "" && scope.Workspace.UID == "" && !scope.Phase.Ended():
		volume.UID = types.UID(fmt.Sprint("volume-", volume.Moves))
		return true
	}
	return s.last.Inspect && !s.volumeBusy
}

// write has a task call a tool that may change files.
func (s *sim) write(id string, turn int32) { s.noteWrite(plan.ToolStarted, id, turn) }

func (s *sim) noteWrite(kind plan.MarkKind, id string, turn int32) {
	s.position++
	mark := plan.Mark{Kind: kind, Position: s.position, Run: s.task(id).Attempt.RunID, Turn: turn}
	s.world.Past.Writes = append(s.world.Past.Writes, mark)
}

// loseNode takes away the volume's node, and the runner with it.
func (s *sim) loseNode() {
	s.world.Runners = nil
	s.world.Volume.NodeFault = plan.NodeFault{Node: "node", Message: "node has stopped answering"}
	s.settle()
}

// newRunner brings a runner that has had no lease yet.
func (s *sim) newRunner() {
	uid := types.UID(fmt.Sprint("pod-", s.position))
	s.world.Runners = []plan.Runner{{Name: "pod", UID: uid, Pool: "pool", Connected: true}}
	s.settle()
}
