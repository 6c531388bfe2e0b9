package pods

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// startingDenials are how an API server that has just started refuses creates: until it has read the
// roles, until its admission plugins have their caches, and, for up to a minute where
// OwnerReferencesPermissionEnforcement is on, until that has learnt of Belay's kinds.
var startingDenials = []string{"cannot create resource", "not yet ready to handle request", "cannot find RESTMapping"}

// DeniedForNow reports whether the API server has forbidden a create that it may allow in a moment.
func DeniedForNow(err error) bool {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	return apierrors.IsForbidden(err) && slices.ContainsFunc(startingDenials, says)
}

// QuotaFull reports whether the API server has forbidden a create since a ResourceQuota has no room for it.
// Only the message tells that.
func QuotaFull(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}
