package pods

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
)

// Orphaned reports whether Belay made an object that has no owner now. All that Belay makes has the
// scope's label and an owner. A restore tool and "kubectl delete --cascade=orphan" take only the owner away.
func Orphaned(object metav1.Object) bool {
	return object.GetLabels()[v1alpha1.LabelScope] != "" && metav1.GetControllerOfNoCopy(object) == nil
}
