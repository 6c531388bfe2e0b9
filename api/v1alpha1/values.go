package v1alpha1

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

// The types here decode whatever the API server accepts for them. One object that failed to
// decode would stop the informer for all objects of its kind.

// Duration is a positive time such as 90s, 1h30m or 7d. A day is 24 hours.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$') && self.matches('[1-9]')",message="must be a positive duration in d, h, m, s or ms, such as 90s or 1h30m"
type Duration string

var leadingDays = regexp.MustCompile(`^([0-9]{1,4}(?:\.[0-9]+)?)d([0-9].*)?$`)

// Parse reads the duration as time.ParseDuration does, but it may start with days.
func (d Duration) Parse() (time.Duration, error) {
	parts := leadingDays.FindStringSubmatch(string(d))
	if parts == nil {
		return time.ParseDuration(string(d))
	}
	daysAsHours, err := time.ParseDuration(parts[1] + "h")
	if err != nil {
		return 0, err
	}
	rest, err := time.ParseDuration(cmp.Or(parts[2], "0s"))
	return 24*daysAsHours + rest, err
}

// Or returns the duration, or fallback if it is unset.
func (d Duration) Or(fallback time.Duration) time.Duration {
	parsed, err := d.Parse()
	if err != nil {
		return fallback
	}
	return parsed
}

// Text is a string. A number, boolean, list or map in its place is taken as its JSON text. In inputs
// and env, a number with a fraction must be quoted, since YAML reads 3.10 as 3.1.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(data)
	return nil
}

// Amount reads the text as a sum of money. Unset is zero.
func (t Text) Amount() (float64, error) {
	if t == "" {
		return 0, nil
	}
	amount, err := strconv.ParseFloat(string(t), 64)
	if err != nil || !(amount >= 0) || math.IsInf(amount, 0) {
		return 0, fmt.Errorf("%.40q is not an amount; write a number such as 2.50, with no currency sign", t)
	}
	return amount, nil
}

// Name names a task, an agent or an MCP server within its workflow.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
type Name string

// SecretKeyRef selects a key of a Secret in the same namespace.
type SecretKeyRef struct {
	// name of the Secret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// key within the Secret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}

// Header is an HTTP header.
// +kubebuilder:validation:XValidation:rule="has(self.value) != has(self.secretKeyRef)",message="set either value or secretKeyRef"
type Header struct {
	// name of the header.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_-]+$`
	Name string `json:"name"`
	// value of the header.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Value string `json:"value,omitempty"`
	// secretKeyRef takes the value from a Secret.
	// +optional
	SecretKeyRef *SecretKeyRef `json:"secretKeyRef,omitempty"`
}
