package v1alpha1

import (
	"slices"
	"strings"
)

// Approvers are the only people who may answer. Once the work has started, no edit can add to them.
// +kubebuilder:validation:MinProperties=1
type Approvers struct {
	// users are names as "kubectl auth whoami" prints them.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	// +listType=set
	// +optional
	Users []string `json:"users,omitempty"`
	// groups admit all of their members.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	// +listType=set
	// +optional
	Groups []string `json:"groups,omitempty"`
}

// Admit reports whether a person is one of the approvers.
func (a Approvers) Admit(person Person) bool {
	isListed := func(group string) bool { return slices.Contains(a.Groups, group) }
	return person.Name != "" && (slices.Contains(a.Users, person.Name) || slices.ContainsFunc(person.Groups, isListed))
}

// String lists the approvers, for people.
func (a Approvers) String() string {
	names := slices.Clone(a.Users)
	for _, group := range a.Groups {
		names = append(names, "group "+group)
	}
	return strings.Join(names, ", ")
}

// FirstToRefuse returns the first of several lists that does not admit a person, or nil if all do.
func FirstToRefuse(lists []Approvers, person Person) *Approvers {
	for i := range lists {
		if !lists[i].Admit(person) {
			return &lists[i]
		}
	}
	return nil
}
