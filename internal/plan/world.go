package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// World is what the controller has observed.
type World struct {
	// Now serves timeouts and the times that people are shown. Nothing is ordered by it.
	Now time.Time

	// Spec is the object's spec, or nil if Invalid says why it cannot work. Nothing starts then, and work
	// under way goes on under the last valid spec.
	Spec            *Spec
	Invalid         error
	Suspend, Cancel bool
	// Request is the annotation that asks for a retry or a rewind. Past must be set if State.NeedsPast says so.
	Request *v1alpha1.Request
	Past    Past
	// Tells are those that have not been acknowledged, in order.
	Tells []Tell
	Names Names
	// Restored says what shows that the scope is a restored copy, if that is seen only after it has started.
	Restored string
	// RequestEndsHold is true if the request is the retry that lets a restored scope run at all.
	RequestEndsHold bool

	// Object returns a round's AgentTask, and ObjectProblem says why new ones cannot be created.
	Object        func(statelog.Key) (Object, bool)
	ObjectProblem string
	// External are those of a lone task's blockers that exist, by name.
	External map[string]External
	// Inbox are the runners' requests that have no reply yet, oldest first.
	Inbox []Request
	// MoreResults is true if the Inbox had no room for all the results that have come.
	MoreResults bool
	// Outputs has the whole outputs of the runs in the last Decision's WantedOutputs, or of some of them.
	Outputs map[string]string

	Runners []Runner
	// Pools has an entry for each agent, and with an isolated workspace one for MergePool.
	Pools map[string]Pool
	// ShortOfRoom is true if one of the scope's Pods has lately found no room.
	ShortOfRoom bool
	Volume      Volume

	// Queued is the time that each run's calls have waited for the rate limit.
	Queued map[string]time.Duration
	// Saving is the time that each run of a command has spent on its checkpoints.
	Saving map[string]time.Duration
	// Progress is the journal's figure for each run whose runner is lost. It grows as the run gets on.
	Progress map[string]int64
	// Overspent says what of the budget is spent, if anything is.
	Overspent string
	// SpentModels says the same of the AgentModels whose budget for the period is spent, by their names.
	SpentModels map[string]string
}

// Object is an AgentTask, with what users can say through it.
type Object struct {
	Name            string
	UID             types.UID
	Answer          *v1alpha1.Answer
	Suspend, Cancel bool
	// Signature is the annotation that goes with Answer, and CancelledBy the name that Cancel is signed with.
	Signature, CancelledBy string
}

// Request is something that a runner has asked. A shell in its Pod can send one too, so nothing in it is trusted.
type Request struct {
	ID  int64
	Run string
	protocol.Request
}

// Runner is a runner Pod.
type Runner struct {
	Name string
	UID  types.UID
	Pool string
	// Connected is true once it has called the gateway. HungUp is true while it has broken off its poll and
	// not come back: it has probably died, and Kubernetes has yet to notice.
	Connected, HungUp bool
	// Loss is set once the Pod is of no more use.
	Loss Problem
}

// usable reports whether the runner can be given a lease.
func (r Runner) usable() bool { return r.Connected && !r.HungUp && !r.Loss.Exists() }

// Problem is something that is wrong, in words for people. Its zero value is none.
type Problem struct {
	Reason, Message string
}

// Exists reports whether there is a problem.
func (p Problem) Exists() bool { return p != Problem{} }

// Pool is the Pods that can run an agent's tasks.
type Pool struct {
	// Key is the same for agents that can share Pods.
	Key string
	// ModelProblem says why the agent's model cannot be called.
	ModelProblem string
	// Problem says why a Pod is not starting, and NoRoom is true if that is a full quota or a full cluster.
	Problem Problem
	NoRoom  bool
	// Misplaced is set if that Pod could start on another node, but for the workspace's volume. It says why.
	Misplaced string
}

// Volume is what the controller sees of the workspace.
type Volume struct {
	// Moves is the number of the claim that the controller has looked at.
	Moves int
	// UID is that of the PersistentVolumeClaim, if it exists and is not being deleted.
	UID types.UID
	// Prepared is true once the Pod of the last clone or restore has succeeded. Problem says why it has not,
	// and Failed is true if trying again cannot help.
	Prepared bool
	Problem  string
	Failed   bool
	// FirstHead is the id of the files that this Pod has stored for an isolated workspace.
	FirstHead string
	// Filling is true while that Pod is on a node. Misplaced is for that Pod what Pool.Misplaced is for a runner.
	Filling   bool
	Misplaced string

	// NodeFault is set if the volume's node is lost or takes no more Pods.
	NodeFault NodeFault
	// Inspection is set if the last Decision asked for one, or the claim is missing, and nothing uses the volume.
	Inspection *Inspection
	// DefaultRetention is the installation's.
	DefaultRetention v1alpha1.Duration
}

// NodeFault is what is wrong with a node. Its zero value is nothing.
type NodeFault struct {
	Node, Message string
}

// Inspection vouches that no lease or job used the volume when World.Past was read, and of a scope that has
// ended, that no Pod had it mounted.
type Inspection struct {
	// Damage says why the newest checkpoint cannot be read from the store. That is tried only for a scope that has
	// ended.
	Damage string
}
