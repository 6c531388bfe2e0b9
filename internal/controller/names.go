package controller

import (
	"fmt"
	"hash/crc32"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// The longest that a label's value and an object's name may be.
const (
	labelLength = validation.DNS1123LabelMaxLength
	nameLength  = validation.DNS1123SubdomainMaxLength
)

// child returns the metadata of an object that the scope owns. It has the root's own labels, but none that a GitOps
// tool tracks by, and none of its annotations.
func (r root) child(name string) metav1.ObjectMeta {
	labels := pods.OwnLabels(r.GetLabels())
	labels[v1alpha1.LabelScope] = string(r.GetUID())
	if r.kind() == v1alpha1.KindWorkflow {
		labels[v1alpha1.LabelWorkflow] = shorten(r.GetName(), labelLength)
	}
	owner := metav1.NewControllerRef(r, v1alpha1.GroupVersion.WithKind(r.kind()))
	return metav1.ObjectMeta{
		Namespace: r.GetNamespace(), Name: name, Labels: labels, OwnerReferences: []metav1.OwnerReference{*owner},
	}
}

// isScopeOf reports whether an object has the label of this very root, and not of an earlier one of its name.
func (r root) isScopeOf(object client.Object) bool {
	return object.GetLabels()[v1alpha1.LabelScope] == string(r.GetUID())
}

// childName returns a name that no other scope has, not even an earlier one of the same name.
func (r root) childName(suffix string) string {
	return childName(r.GetName(), string(r.GetUID()), suffix)
}

func childName(rootName, rootUID, suffix string) string {
	suffix = "-" + suffix
	return hashed(rootName, rootUID, labelLength-len(suffix)) + suffix
}

// shorten returns the name, or its start and a hash where it is too long.
func shorten(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return hashed(name, "", limit)
}

func hashed(name, salt string, limit int) string {
	hash := fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(name+salt)))
	return strings.TrimRight(protocol.Cut(name, limit-len(hash)), "-.") + hash
}
