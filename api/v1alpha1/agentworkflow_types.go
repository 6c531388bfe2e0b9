package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The events that a task can end with, besides its outcomes.
const (
	EventDone    = "done"
	EventFailed  = "failed"
	EventTimeout = "timeout"
)

// AgentWorkflowSpec is a team of agents, their tasks and the order of those.
// +kubebuilder:validation:XValidation:rule="self.tasks.all(t, has(t.description) || has(t.push)) || has(self.agents) && self.agents.exists(a, has(a.command))",fieldPath=".tasks",message="a task lacks its description, which only a command can do without"
type AgentWorkflowSpec struct {
	// agents do the tasks.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	// +optional
	Agents []NamedAgent `json:"agents,omitempty"`
	// tasks are the work.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +listType=map
	// +listMapKey=name
	Tasks []WorkflowTask `json:"tasks"`
	// transitions are the exceptions to the order that blockedBy gives.
	// +kubebuilder:validation:MaxItems=1000
	// +listType=map
	// +listMapKey=from
	// +listMapKey=event
	// +optional
	Transitions []Transition `json:"transitions,omitempty"`
	// parallelism is the most tasks that run at once. Defaults to 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Parallelism int32 `json:"parallelism,omitempty"`
	// timeout bounds the time that the workflow spends Pending or Running. Defaults to none.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// untrustedInputs names the inputs that a stranger may have written, such as those from a webhook.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	// +optional
	UntrustedInputs []string `json:"untrustedInputs,omitempty"`

	Controls `json:",inline"`
}

// Controls apply to a whole workflow, or to a lone task with the tasks that it creates.
type Controls struct {
	// inputs are handed to every agent.
	// +kubebuilder:validation:MaxProperties=256
	// +optional
	Inputs map[string]Text `json:"inputs,omitempty"`
	// budget stops model calls once it is spent. Raising it lets the work go on.
	// +optional
	Budget Budget `json:"budget,omitzero"`
	// workspace is the files at /workspace. There is one if any agent has file tools, Bash or a command.
	// +optional
	Workspace Workspace `json:"workspace,omitzero"`
	// maxCreatedTasks is the most tasks that agents may create. Defaults to 200.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	MaxCreatedTasks int32 `json:"maxCreatedTasks,omitempty"`
	// maxTaskDepth is how deep created tasks may create tasks. Defaults to 5.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20
	// +optional
	MaxTaskDepth int32 `json:"maxTaskDepth,omitempty"`
	// notify sends messages when the work ends or needs a person. Changing it reruns nothing.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	Notify []Notify `json:"notify,omitempty"`
	// suspend stops all work, running tools and background jobs included, until it is unset.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// cancel ends all work. Unsetting it starts nothing; a retry, a rewind or an edit then does.
	// +optional
	Cancel bool `json:"cancel,omitempty"`
}

// NamedAgent is an agent of a workflow.
type NamedAgent struct {
	// name is what tasks call the agent.
	Name Name `json:"name"`

	Agent `json:",inline"`
}

// WorkflowTask is a task of a workflow. Each round of it is an AgentTask.
// +kubebuilder:validation:XValidation:rule="!(has(self.agent) && has(self.human) && self.human)",message="a human task has no agent"
type WorkflowTask struct {
	// name is what other tasks and transitions call the task.
	Name Name `json:"name"`
	// agent does the task. It may be left out if the workflow has one agent.
	// +optional
	Agent Name `json:"agent,omitempty"`
	// blockedBy are the tasks that must end first. Their outputs are handed to the agent.
	// +kubebuilder:validation:MaxItems=1000
	// +listType=set
	// +optional
	BlockedBy []Name `json:"blockedBy,omitempty"`
	// onDemand makes the task run only when a transition leads to it.
	// +optional
	OnDemand bool `json:"onDemand,omitempty"`
	// forEach makes one task for each item of a list. outcomes, outputSchema, timeout and retries then
	// apply to each item.
	// +optional
	ForEach *ForEach `json:"forEach,omitempty"`
	// finally makes the task run after all others have stopped, however the workflow ends. Its timeout
	// defaults to 10m.
	// +optional
	Finally bool `json:"finally,omitempty"`

	Work `json:",inline"`
}

// Transition replaces what normally follows a task's end.
// +kubebuilder:validation:XValidation:rule="has(self.to) != has(self.end)",message="set either to or end"
// +kubebuilder:validation:XValidation:rule="has(self.to) || !has(self.limit)",message="limit goes with to"
type Transition struct {
	// from is a task, or "*" for any task that no other row names for this event.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	From string `json:"from"`
	// event is one of the task's outcomes, done, failed or timeout.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Event string `json:"event"`
	// to is the task that runs next, with everything downstream of it.
	// +optional
	To Name `json:"to,omitempty"`
	// end ends the workflow, as Completed or Failed.
	// +kubebuilder:validation:Enum=Completed;Failed
	// +optional
	End string `json:"end,omitempty"`
	// limit is how often this row may lead to its task before the workflow fails. Defaults to 3.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Limit int32 `json:"limit,omitempty"`
}

// Budget bounds what model calls may use. Usage ends within one call of it, however many tasks run at once.
type Budget struct {
	// tokens bounds usage.totalTokens.
	// +kubebuilder:validation:Minimum=1
	// +optional
	Tokens int64 `json:"tokens,omitempty"`
	// cost bounds usage.cost. Every AgentModel in use must have prices.
	// +optional
	Cost Text `json:"cost,omitempty"`
}

// Workspace describes the files that the tasks work on: a volume that they share, or a copy for each.
// +kubebuilder:validation:XValidation:rule="!(has(self.isolated) && self.isolated) || !(has(self.claimName) || has(self.size) || has(self.storageClassName) || has(self.accessMode) || has(self.retention) || has(self.checkpoints) && !self.checkpoints)",message="an isolated workspace has no volume, and takes no claimName, size, storageClassName, accessMode, retention or checkpoints: false"
// +kubebuilder:validation:XValidation:rule="!has(self.claimName) || !(has(self.storageClassName) || has(self.accessMode) || has(self.retention) || has(self.size) || has(self.checkpoints))",message="an existing claim takes no size, storageClassName, accessMode, retention or checkpoints"
// +kubebuilder:validation:XValidation:rule="!has(self.exclude) || !has(self.claimName) && (!has(self.checkpoints) || self.checkpoints)",message="exclude needs checkpoints, and there are none with claimName or checkpoints: false"
type Workspace struct {
	// isolated gives each task a copy of the files in its own Pod, on any node, and merges its changes when it
	// completes. There is no volume. It cannot be changed later. Defaults to false.
	// +optional
	Isolated bool `json:"isolated,omitempty"`
	// claimName uses an existing PersistentVolumeClaim, which Belay never deletes and never checkpoints.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ClaimName string `json:"claimName,omitempty"`
	// size of the volume. Defaults to 10Gi.
	// +kubebuilder:validation:MaxLength=32
	// +optional
	Size string `json:"size,omitempty"`
	// storageClassName of the volume. Defaults to the cluster's default.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName string `json:"storageClassName,omitempty"`
	// accessMode of the volume. Defaults to ReadWriteOnce, which keeps its Pods on one node.
	// +kubebuilder:validation:Enum=ReadWriteOnce;ReadWriteMany
	// +optional
	AccessMode corev1.PersistentVolumeAccessMode `json:"accessMode,omitempty"`
	// retention is how long the volume is kept after the work has ended. A retry, an edit or a
	// rewind then gets a new one, with the files from the store. Defaults to the installation's setting,
	// and without one to as long as the object exists.
	// +optional
	Retention Duration `json:"retention,omitempty"`
	// checkpoints keeps the files of each turn in the manager's store. Defaults to true.
	// +optional
	Checkpoints *bool `json:"checkpoints,omitempty"`
	// exclude leaves paths out of checkpoints, by patterns as in a .gitignore, such as node_modules, /build or *.log.
	// Those paths exist only on the volume, or with isolated only in the Pod that wrote them.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=255
	// +listType=atomic
	// +optional
	Exclude []string `json:"exclude,omitempty"`
	// git is cloned into the workspace once, before the first task.
	// +optional
	Git *GitSource `json:"git,omitempty"`
	// files is set by `kubectl belay run --file`, to the id of the files that it sends to the manager's store. They are
	// put into the workspace after the clone, and before the first task.
	// +kubebuilder:validation:MaxLength=69
	// +kubebuilder:validation:Pattern=`^tree:[0-9a-f]{64}$`
	// +optional
	Files string `json:"files,omitempty"`
}

// GitSource is a repository to clone.
// +kubebuilder:validation:XValidation:rule="!(has(self.revision) && has(self.revisionInput))",message="set either revision or revisionInput"
type GitSource struct {
	// url of the repository, over https, http, ssh or git.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="!self.matches('^https?://[^/]*@')",message="agents could read a credential in the URL; put it in secretRef"
	URL string `json:"url"`
	// revision is a branch, tag or commit. Defaults to the default branch.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	Revision string `json:"revision,omitempty"`
	// revisionInput names an input that holds the revision.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	RevisionInput string `json:"revisionInput,omitempty"`
	// secretRef names a Secret with username and password, or with ssh-privatekey and known_hosts.
	// Only the Pods that clone and push see it, and they show it only to the host of url.
	// +optional
	SecretRef *corev1.LocalObjectReference `json:"secretRef,omitempty"`
	// depth is how many commits of history are fetched, in submodules too. Defaults to all.
	// +kubebuilder:validation:Minimum=1
	// +optional
	Depth int32 `json:"depth,omitempty"`
	// submodules says whether they are cloned too, with their own. Defaults to true.
	// +optional
	Submodules *bool `json:"submodules,omitempty"`
	// lfs says whether files in Git LFS are fetched, or left as pointers. Defaults to true.
	// +optional
	LFS *bool `json:"lfs,omitempty"`
}

// AgentWorkflowStatus sums up a workflow's tasks.
type AgentWorkflowStatus struct {
	Progress `json:",inline"`
	People   `json:",inline"`
	// tasks is the number of current tasks that completed or were skipped, out of all, such as "3/7".
	// +optional
	Tasks string `json:"tasks,omitempty"`
	// usage is what all model calls have used, in abandoned rounds too.
	// +optional
	Usage Usage `json:"usage,omitzero"`
	// request acknowledges the belay.dev/request annotation.
	// +optional
	Request *RequestStatus `json:"request,omitempty"`
	// workspace names the PersistentVolumeClaim with the workflow's files.
	// +optional
	Workspace string `json:"workspace,omitempty"`
}

// AgentWorkflow runs a team of agents through a graph of tasks.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=awf;aw,categories=belay
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Tasks",type=string,JSONPath=`.status.tasks`
// +kubebuilder:printcolumn:name="Tokens",type=integer,JSONPath=`.status.usage.totalTokens`
// +kubebuilder:printcolumn:name="Cost",type=string,JSONPath=`.status.usage.cost`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type AgentWorkflow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the agents and their tasks.
	// +kubebuilder:validation:XValidation:rule="self.?workspace.?isolated.orValue(false) == oldSelf.?workspace.?isolated.orValue(false)",message="workspace.isolated cannot be changed; apply the spec under a new name"
	Spec AgentWorkflowSpec `json:"spec"`
	// status sums up the tasks.
	// +default={"observedGeneration":-1,"phase":"Pending"}
	// +optional
	Status AgentWorkflowStatus `json:"status,omitzero"`
}

// AgentWorkflowList is a list of AgentWorkflows.
// +kubebuilder:object:root=true
type AgentWorkflowList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AgentWorkflow `json:"items"`
}
