package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Tool is a built-in tool.
// +kubebuilder:validation:Enum=Bash;Read;Write;Edit;Glob;Grep;WebFetch;WebSearch;TaskCreate;TaskList;TaskGet;TaskUpdate;TaskOutput;TaskStop;AskUser
type Tool string

// Agent says who does a task: a model with instructions and tools, or a program.
// +kubebuilder:validation:XValidation:rule="!has(self.command) || !(has(self.tools) || has(self.mcpServers) || has(self.requireApproval) || has(self.delegatesTo) || has(self.maxTurns) || has(self.recovery))",message="a command agent runs its own loop, so it takes no tools, mcpServers, requireApproval, delegatesTo, maxTurns or recovery"
type Agent struct {
	// description says what the agent is for. The agents that may delegate to it are told. Changing it reruns nothing.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Description string `json:"description,omitempty"`
	// instructions are the agent's system prompt.
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	Instructions string `json:"instructions,omitempty"`
	// model names an AgentModel in this namespace. Defaults to "default".
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Model string `json:"model,omitempty"`
	// tools are the built-in tools that the agent may use. Defaults to none. Bash brings TaskOutput
	// and TaskStop with it, and TaskCreate brings all the task tools.
	// +kubebuilder:validation:MaxItems=16
	// +listType=set
	// +optional
	Tools []Tool `json:"tools,omitempty"`
	// maxTurns is the most model turns in one attempt. Defaults to 200.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxTurns int32 `json:"maxTurns,omitempty"`
	// maxBackgroundJobs is the most background commands that one task runs at once. Defaults to 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	MaxBackgroundJobs int32 `json:"maxBackgroundJobs,omitempty"`
	// delegatesTo are the other agents of the workflow for which this one may create tasks.
	// +kubebuilder:validation:MaxItems=64
	// +listType=set
	// +optional
	DelegatesTo []Name `json:"delegatesTo,omitempty"`
	// requireApproval are the tools whose every call waits for a person: built-in names, and
	// mcp__SERVER__TOOL or mcp__SERVER for MCP tools.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=200
	// +listType=set
	// +optional
	RequireApproval []string `json:"requireApproval,omitempty"`
	// approvers are the only people who may approve the agent's calls and answer its questions.
	// +optional
	Approvers *Approvers `json:"approvers,omitempty"`
	// mcpServers supply more tools.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	MCPServers []MCPServer `json:"mcpServers,omitempty"`
	// command runs this program instead of the built-in loop. It is not run in a shell.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=100000
	// +listType=atomic
	// +optional
	Command []string `json:"command,omitempty"`
	// recovery tunes how the loop recovers from faults.
	// +optional
	Recovery Recovery `json:"recovery,omitzero"`
	// tasksPerPod is how many tasks one runner Pod runs at once. Defaults to 1 for agents with
	// Bash, a command or an MCP server's command, or with files in an isolated workspace, else 32.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=256
	// +optional
	TasksPerPod int32 `json:"tasksPerPod,omitempty"`

	PodSettings `json:",inline"`
}

// Recovery holds the numbers of the loop's recovery rules.
type Recovery struct {
	// outputTokens is the cap on a turn's output. Defaults to 8000.
	// +kubebuilder:validation:Minimum=16
	// +optional
	OutputTokens int32 `json:"outputTokens,omitempty"`
	// escalatedOutputTokens is the cap after output was cut off. Defaults to 64000.
	// +kubebuilder:validation:Minimum=16
	// +optional
	EscalatedOutputTokens int32 `json:"escalatedOutputTokens,omitempty"`
	// continuations is how often cut-off output is continued. Defaults to 3.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	Continuations *int32 `json:"continuations,omitempty"`
	// tries is how often a busy model is called for one turn. Defaults to 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Tries int32 `json:"tries,omitempty"`
	// backoff is the first wait between tries, which then doubles. Defaults to 1s.
	// +optional
	Backoff Duration `json:"backoff,omitempty"`
}

// MCPServer is a Model Context Protocol server.
// +kubebuilder:validation:XValidation:rule="has(self.command) != has(self.url)",message="set either command or url"
// +kubebuilder:validation:XValidation:rule="has(self.url) || !has(self.headers)",message="headers go with url"
type MCPServer struct {
	// name prefixes the server's tools, as mcp__NAME__TOOL.
	Name Name `json:"name"`
	// command starts a stdio server in the runner's Pod.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=4096
	// +listType=atomic
	// +optional
	Command []string `json:"command,omitempty"`
	// url is a streamable HTTP server.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://`
	// +optional
	URL string `json:"url,omitempty"`
	// headers are sent with each request to url.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Headers []Header `json:"headers,omitempty"`
	// tools are the server's tools that the agent may use. Defaults to all.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=128
	// +listType=set
	// +optional
	Tools []string `json:"tools,omitempty"`
}

// PodSettings are the parts of a Pod that users choose.
type PodSettings struct {
	// image is any Linux image; the runner program is brought into it. Defaults to Belay's runner
	// image, which has bash, git, curl and python3.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Image string `json:"image,omitempty"`
	// imagePullSecrets are used to pull the image.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// env are environment variables.
	// +kubebuilder:validation:MaxItems=128
	// +listType=map
	// +listMapKey=name
	// +optional
	Env []EnvVar `json:"env,omitempty"`
	// envFrom takes environment variables from whole Secrets and ConfigMaps.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`
	// mounts put Secrets and ConfigMaps in the file system. One that has a SKILL.md is a skill of the agent.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=path
	// +optional
	Mounts []Mount `json:"mounts,omitempty"`
	// resources of the container. Defaults to requests of 10m CPU and 64Mi memory.
	// +optional
	Resources Resources `json:"resources,omitzero"`
	// serviceAccountName is the Pod's identity, for workload identity. No Kubernetes API token is mounted.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// runtimeClassName selects a sandbox such as gVisor or Kata.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	RuntimeClassName string `json:"runtimeClassName,omitempty"`
	// priorityClassName is the Pod's priority.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// nodeSelector limits the Pod to nodes with these labels.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// nodeAffinity steers the Pod to nodes.
	// +optional
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`
	// tolerations let the Pod run on tainted nodes.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// labels are put on the Pod.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// annotations are put on the Pod.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// EnvVar is an environment variable.
type EnvVar struct {
	// name of the variable.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// value of the variable, taken literally.
	// +optional
	Value Text `json:"value,omitempty"`
	// valueFrom takes the value from a Secret or a ConfigMap.
	// +optional
	ValueFrom *EnvVarSource `json:"valueFrom,omitempty"`
}

// EnvVarSource is where a variable's value comes from.
// +kubebuilder:validation:XValidation:rule="has(self.secretKeyRef) != has(self.configMapKeyRef)",message="set either secretKeyRef or configMapKeyRef"
type EnvVarSource struct {
	// secretKeyRef selects a key of a Secret.
	// +optional
	SecretKeyRef *corev1.SecretKeySelector `json:"secretKeyRef,omitempty"`
	// configMapKeyRef selects a key of a ConfigMap.
	// +optional
	ConfigMapKeyRef *corev1.ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`
}

// Mount is a Secret or a ConfigMap as a read-only folder.
// +kubebuilder:validation:XValidation:rule="has(self.secret) != has(self.configMap)",message="set either secret or configMap"
type Mount struct {
	// path of the folder.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^:]+$`
	Path string `json:"path"`
	// secret names a Secret.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Secret string `json:"secret,omitempty"`
	// configMap names a ConfigMap.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ConfigMap string `json:"configMap,omitempty"`
}

// Resources are a container's requests and limits.
type Resources struct {
	// requests are quantities by resource name.
	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Requests map[string]Text `json:"requests,omitempty"`
	// limits are quantities by resource name.
	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Limits map[string]Text `json:"limits,omitempty"`
}
