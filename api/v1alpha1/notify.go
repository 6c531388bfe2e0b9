package v1alpha1

// NotifyFormat is the form of a message's body.
// +kubebuilder:validation:Enum=Slack;Standard
type NotifyFormat string

// The formats.
const (
	// NotifySlack is what Slack's incoming webhooks take.
	NotifySlack NotifyFormat = "Slack"
	// NotifyStandard is a JSON event as the Standard Webhooks specification describes it.
	NotifyStandard NotifyFormat = "Standard"
)

// Notify says where a message is sent, and when.
type Notify struct {
	// phases are those that send a message. WaitingInput stands for each question and for a spent budget, even
	// while other tasks run. Defaults to Failed and WaitingInput.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.all(p, p in ['Completed', 'Failed', 'Cancelled', 'WaitingInput'])",message="only Completed, Failed, Cancelled and WaitingInput send a message"
	// +listType=set
	// +optional
	Phases []Phase `json:"phases,omitempty"`
	// urlSecretRef holds the http or https URL that the message is posted to. A private address must be in the
	// installation's notify.allowCIDRs.
	URLSecretRef SecretKeyRef `json:"urlSecretRef"`
	// format is Slack or Standard. Defaults to Standard.
	// +optional
	Format NotifyFormat `json:"format,omitempty"`
	// signingSecretRef holds a Standard Webhooks secret (whsec_ and base64) to sign with. Defaults to no signature.
	// +optional
	SigningSecretRef *SecretKeyRef `json:"signingSecretRef,omitempty"`
}

// The reasons of the Events about a message of notify.
// +event=Warning
const (
	// ReasonNotifyFailed means that a message could not be delivered, and will be tried again.
	ReasonNotifyFailed = "NotifyFailed"
	// ReasonNotifyAbandoned means that a message could not be delivered for a day, and is dropped.
	ReasonNotifyAbandoned = "NotifyAbandoned"
)
