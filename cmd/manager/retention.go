package main

import (
	"fmt"

	"belay.dev/belay/api/v1alpha1"
)

// retentionFromEnv returns the retention of the workspaces that set none. It is empty if they keep their volumes.
func retentionFromEnv(getenv func(string) string) (v1alpha1.Duration, error) {
	retention := v1alpha1.Duration(getenv("BELAY_WORKSPACE_RETENTION"))
	if retention != "" && retention.Or(0) <= 0 {
		return "", fmt.Errorf("BELAY_WORKSPACE_RETENTION is %q; it must be a positive duration such as 1h or 7d", retention)
	}
	return retention, nil
}
