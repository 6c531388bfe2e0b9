package v1alpha1

// WebhookScheme is how a delivery proves who sent it.
// +kubebuilder:validation:Enum=GitHub;GitLab;Standard;Bearer
type WebhookScheme string

// The schemes.
const (
	// SchemeGitHub is an HMAC of the body in X-Hub-Signature-256.
	SchemeGitHub WebhookScheme = "GitHub"
	// SchemeGitLab is the secret itself in X-Gitlab-Token.
	SchemeGitLab WebhookScheme = "GitLab"
	// SchemeStandard is a signature as the Standard Webhooks specification describes it.
	SchemeStandard WebhookScheme = "Standard"
	// SchemeBearer is the secret itself in Authorization.
	SchemeBearer WebhookScheme = "Bearer"
)

// Expression is written in CEL. It sees a delivery's JSON as body, and its headers as headers.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=4096
type Expression string

// Webhook starts a run for each delivery that it accepts. The template's workflow must have a budget.
type Webhook struct {
	// name ends the path, which is /hooks/NAMESPACE/TEMPLATE/NAME.
	Name Name `json:"name"`
	// scheme is GitHub, GitLab, Standard (Standard Webhooks) or Bearer.
	Scheme WebhookScheme `json:"scheme"`
	// secretRef holds the secret that the sender has too.
	SecretRef SecretKeyRef `json:"secretRef"`
	// when must be true for a delivery to start a run. A signature proves the sender, and not who wrote the payload.
	When Expression `json:"when"`
	// inputsFrom gives parameters their values, which agents are told not to trust. A null leaves the default, and
	// anything else but a string becomes its JSON text.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	InputsFrom map[string]Expression `json:"inputsFrom,omitempty"`
}

// The reasons of a webhook's delivery that started no run. So are those of a template's triggers, and
// ReasonSecretMissing.
// +event=Warning
const (
	// ReasonDeliveryIgnored means that the webhook's when did not hold.
	// +event=Normal
	ReasonDeliveryIgnored = "DeliveryIgnored"
	// ReasonInvalidPayload means that the body is not JSON, or has too many values.
	ReasonInvalidPayload = "InvalidPayload"
	// ReasonExpressionFailed means that an expression was too costly, or that one of inputsFrom has no result.
	ReasonExpressionFailed = "ExpressionFailed"
	// ReasonTooManyDeliveries means that the webhook has started runs faster than it may.
	ReasonTooManyDeliveries = "TooManyDeliveries"
)
