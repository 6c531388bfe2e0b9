package pods

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Unauthorized reports whether RBAC, and not admission, refused a create. That may pass: an API server
// that has just started denies everything until it has read the roles.
func Unauthorized(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot create resource")
}
