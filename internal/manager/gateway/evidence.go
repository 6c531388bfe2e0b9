package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// checkEvidence lets an approver read what an open question may be about: the scope's state, outputs and files, and
// the transcript of the task that asks.
func (g *Gateway) checkEvidence(r *http.Request, scope journal.Scope, forFiles bool) error {
	asking, err := g.askingTasks(r.Context(), scope)
	if err != nil {
		return err
	}
	params := r.URL.Query()
	isSummary := strings.HasPrefix(r.URL.Path, protocol.HistoryPath) &&
		slices.Contains([]string{protocol.RecordState, protocol.RecordOutput}, params.Get("kind"))
	switch {
	case len(asking) == 0:
		return refuse(http.StatusForbidden, "an approver may read only work that waits for an answer")
	case !forFiles && !isSummary && !slices.Contains(asking, params.Get("task")):
		return refuse(http.StatusForbidden, "an approver may read only the transcript of a task that waits for an answer")
	}
	return nil
}

// askingTasks returns the names of a scope's AgentTasks that have a question open.
func (g *Gateway) askingTasks(ctx context.Context, scope journal.Scope) (names []string, err error) {
	var tasks v1alpha1.AgentTaskList
	err = g.client.List(ctx, &tasks, client.InNamespace(scope.Namespace), client.UnsafeDisableDeepCopy)
	for i := range tasks.Items {
		task := &tasks.Items[i]
		isOfScope := string(task.UID) == scope.ID || task.Labels[v1alpha1.LabelScope] == scope.ID
		if isOfScope && task.Status.Question != nil {
			names = append(names, task.Name)
		}
	}
	return names, err
}
