package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultModel is the AgentModel of agents that name none.
const DefaultModel = "default"

// API is a provider's wire format.
// +kubebuilder:validation:Enum=Anthropic;OpenAIResponses;OpenAIChat
type API string

// The APIs.
const (
	Anthropic       API = "Anthropic"
	OpenAIResponses API = "OpenAIResponses"
	OpenAIChat      API = "OpenAIChat"
)

// AgentModelSpec is a model at a provider.
type AgentModelSpec struct {
	// api is the wire format that the provider speaks.
	API API `json:"api"`
	// model is the provider's name for the model.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Model string `json:"model"`
	// baseURL is the endpoint, as the provider's SDK takes it: without /v1 for Anthropic, with it for
	// OpenAI. Defaults to Anthropic's or OpenAI's own.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="isURL(self) && url(self).getScheme() in ['http', 'https']",message="must be an http or https URL"
	// +optional
	BaseURL string `json:"baseURL,omitempty"`
	// apiKeySecretRef is the provider's key. Only the manager reads it.
	// +optional
	APIKeySecretRef *SecretKeyRef `json:"apiKeySecretRef,omitempty"`
	// limits are the provider's rate limits, shared by all users of one endpoint, key and model.
	// +optional
	Limits ModelLimits `json:"limits,omitzero"`
	// contextWindow is the model's window in tokens. If set, the loop compacts ahead of it.
	// +kubebuilder:validation:Minimum=256
	// +optional
	ContextWindow int32 `json:"contextWindow,omitempty"`
	// maxOutputTokens is the most output that the model allows.
	// +kubebuilder:validation:Minimum=16
	// +optional
	MaxOutputTokens int32 `json:"maxOutputTokens,omitempty"`
	// textOnly keeps images and PDFs from the model, which gets a note instead. Defaults to false: they are sent
	// unless the provider refuses them.
	// +optional
	TextOnly bool `json:"textOnly,omitempty"`
	// pricing turns tokens into cost.
	// +optional
	Pricing *Pricing `json:"pricing,omitempty"`
	// budget caps what the namespace spends on this model in a day, a week or a month. Once it is spent, work waits
	// for the next period or a larger budget.
	// +optional
	Budget *PeriodBudget `json:"budget,omitempty"`
	// fallback names the AgentModel that takes over when this one stays busy.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Fallback string `json:"fallback,omitempty"`
	// headers are added to each request.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Headers []Header `json:"headers,omitempty"`
	// requestFields are set in the body of each request, such as thinking or reasoning.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	RequestFields map[string]apiextensionsv1.JSON `json:"requestFields,omitempty"`
	// idleTimeout is how long the provider may send nothing before the call counts as broken.
	// Defaults to 10m.
	// +optional
	IdleTimeout Duration `json:"idleTimeout,omitempty"`
	// callTimeout bounds one whole call. Defaults to 1h.
	// +optional
	CallTimeout Duration `json:"callTimeout,omitempty"`
}

// ModelLimits are the provider's figures. An unset one is no limit.
type ModelLimits struct {
	// requestsPerMinute is the provider's limit on calls.
	// +kubebuilder:validation:Minimum=1
	// +optional
	RequestsPerMinute int32 `json:"requestsPerMinute,omitempty"`
	// tokensPerMinute is the provider's limit on tokens.
	// +kubebuilder:validation:Minimum=1
	// +optional
	TokensPerMinute int64 `json:"tokensPerMinute,omitempty"`
	// concurrency is the provider's limit on calls at once.
	// +kubebuilder:validation:Minimum=1
	// +optional
	Concurrency int32 `json:"concurrency,omitempty"`
	// targetPercent is the share of each limit that Belay uses. Defaults to 80.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	TargetPercent int32 `json:"targetPercent,omitempty"`
}

// Pricing is the price of a million tokens, in any one currency.
type Pricing struct {
	// input is the price of uncached input.
	Input Text `json:"input"`
	// output is the price of output.
	Output Text `json:"output"`
	// cacheRead is the price of input read from the prompt cache. Defaults to that of input.
	// +optional
	CacheRead Text `json:"cacheRead,omitempty"`
	// cacheWrite is the price of input written to the prompt cache. Defaults to that of input.
	// +optional
	CacheWrite Text `json:"cacheWrite,omitempty"`
	// webSearch is the price of a thousand of the provider's own web searches, which it bills beside their tokens.
	// +optional
	WebSearch Text `json:"webSearch,omitempty"`
}

// AgentModelStatus says whether a model is usable, and if not, why.
type AgentModelStatus struct {
	Observed `json:",inline"`
	// spent is what counts against the budget now. A model without a budget has none.
	// +optional
	Spent *Spending `json:"spent,omitempty"`
}

// AgentModel is an endpoint with its key, limits and prices. It is an administrator's object: whoever
// can write one can send any Secret of its namespace to any address.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=amodel;am,categories=belay
// +kubebuilder:printcolumn:name="API",type=string,JSONPath=`.spec.api`
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.spec.model`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Tokens",type=integer,JSONPath=`.status.spent.tokens`
// +kubebuilder:printcolumn:name="Cost",type=string,JSONPath=`.status.spent.cost`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type AgentModel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the model and how to reach it.
	Spec AgentModelSpec `json:"spec"`
	// status says whether the model is usable.
	// +default={"observedGeneration":-1}
	// +optional
	Status AgentModelStatus `json:"status,omitzero"`
}

// AgentModelList is a list of AgentModels.
// +kubebuilder:object:root=true
type AgentModelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AgentModel `json:"items"`
}
