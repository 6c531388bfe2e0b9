package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
)

// A restore tool creates a workflow again with a new UID and no status, so it looks like one that was just
// applied. Running it would repeat all that it has done, such as a deployment. Belay may not mark a user's
// object, so it goes by the signs that a restore leaves, and holds the workflow until somebody asks for a
// retry. The hold is kept in status, as the reason Restored. All this goes for a lone task too.

// +kubebuilder:rbac:groups=belay.dev,resources=backgroundjobs,verbs=patch

const (
	// labelVeleroRestore is on every object that Velero restores.
	labelVeleroRestore = "velero.io/restore-name"
	// restoreWindow is how long after a workflow its orphans may arrive and still count as restored with it.
	restoreWindow = time.Minute
	// orphanIndex has, under indexedOrphan, the orphans that have not been reported.
	orphanIndex   = "orphan"
	indexedOrphan = "unreported"
)

// heldError ends the pass of a restored workflow before anything is decided.
type heldError struct {
	// sign says how it is known to be restored. It is empty if status says so already.
	sign string
	// orphans are those of its name that have not been reported.
	orphans []client.Object
}

func (*heldError) Error() string { return "the object was restored, and waits for a retry" }

// signOfCopy says what shows that an object which the journal does not know is a copy of an earlier one.
func signOfCopy(object client.Object) string {
	if restore := object.GetLabels()[labelVeleroRestore]; restore != "" {
		return "it comes from the Velero restore " + restore
	}
	// A copy made through the API keeps the note that a manager wrote the original's status.
	wroteStatus := func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" }
	if slices.ContainsFunc(object.GetManagedFields(), wroteStatus) {
		return "it is a copy of an object that had a status"
	}
	// kubectl apply keeps the whole file, and one from "kubectl get -o yaml" has the original's UID.
	var applied metav1.PartialObjectMetadata
	err := json.Unmarshal([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied)
	if err == nil && applied.UID != "" && applied.UID != object.GetUID() {
		return "it was applied from the output of kubectl get"
	}
	// An answer that names a question was given to a task that had asked it.
	task, isTask := object.(*v1alpha1.AgentTask)
	if isTask && task.Generation == 1 && task.Spec.Answer != nil && task.Spec.Answer.Question != 0 {
		return "it was created with the answer to an earlier task's question"
	}
	return ""
}

// keepsManagedFields is true for an object whose managed fields signOfCopy may have to read.
func keepsManagedFields(object client.Object) bool {
	switch object := object.(type) {
	case *v1alpha1.AgentWorkflow:
		return object.Status.ObservedGeneration < 0
	case *v1alpha1.AgentTask:
		return object.Status.ObservedGeneration < 0 && len(object.OwnerReferences) == 0
	case *v1alpha1.AgentWorkflowTemplate:
		return object.Status.ObservedGeneration < 0
	case *v1alpha1.BackgroundJob:
		return object.Status.ObservedGeneration < 0
	}
	return false
}

func indexOrphans(ctx context.Context, indexer client.FieldIndexer) (err error) {
	unreported := func(object client.Object) []string {
		if pods.Orphaned(object) && object.GetAnnotations()[v1alpha1.AnnotationReported] != string(object.GetUID()) {
			return []string{indexedOrphan}
		}
		return nil
	}
	kinds := []client.Object{&v1alpha1.AgentTask{}, &v1alpha1.BackgroundJob{}, &corev1.PersistentVolumeClaim{}}
	for _, kind := range kinds {
		err = errors.Join(err, indexer.IndexField(ctx, kind, orphanIndex, unreported))
	}
	return err
}

// unreportedOrphans returns what is left of earlier objects of the root's name.
func unreportedOrphans(ctx context.Context, p *pass) ([]client.Object, error) {
	var tasks v1alpha1.AgentTaskList
	var jobs v1alpha1.BackgroundJobList
	var claims corev1.PersistentVolumeClaimList
	for _, list := range []client.ObjectList{&tasks, &jobs, &claims} {
		err := p.Client.List(ctx, list, client.InNamespace(p.root.GetNamespace()),
			client.MatchingFields{orphanIndex: indexedOrphan}, client.UnsafeDisableDeepCopy)
		if err != nil {
			return nil, err
		}
	}
	var orphans []client.Object
	keep := func(object client.Object) {
		if p.root.isOrphanOf(object) && !p.root.isScopeOf(object) && object.GetDeletionTimestamp() == nil {
			orphans = append(orphans, object)
		}
	}
	for _, task := range pointers(tasks.Items) {
		keep(task)
	}
	for _, job := range pointers(jobs.Items) {
		keep(job)
	}
	for _, claim := range pointers(claims.Items) {
		keep(claim)
	}
	return orphans, nil
}

// observeRestore returns a heldError for a restored root, unless a retry has been asked for since.
func (l *scopeLog) observeRestore(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	status := p.root.status()
	held := status.Reason == v1alpha1.ReasonRestored
	if !held && l.version > 0 && (status.Phase.Ended() || !withinRestoreWindow(p)) {
		return nil
	}
	orphans, err := unreportedOrphans(ctx, p)
	if err != nil {
		return err
	}
	if held {
		if len(orphans) > 0 || !p.root.asksToRun() {
			return &heldError{orphans: orphans}
		}
		world.RequestEndsHold = true
		return nil
	}
	sign := ""
	if l.version == 0 {
		sign = signOfCopy(p.root.Object)
	}
	if sign == "" && len(orphans) > 0 {
		sign = orphans[0].GetName() + " is left of an earlier one of this name"
	}
	switch {
	case sign == "":
	case state.Spec == nil:
		return &heldError{sign: sign}
	default:
		// Work has started, and a halt stops that. The hold begins with the status that the halt leads to.
		world.Restored = fmt.Sprintf("stopped, since its work may have been done before: %s; "+
			"to go on: kubectl belay retry %s", sign, p.root.GetName())
		p.wakeIn(time.Second / 10)
	}
	return nil
}

func withinRestoreWindow(p *pass) bool {
	return p.now.Sub(p.root.GetCreationTimestamp().Time) < restoreWindow
}

// asksToRun reports whether a held root has a new request that ends the hold.
func (r root) asksToRun() bool {
	request := r.newRequest()
	return request != nil && r.objectionToRun(request) == ""
}

func (r root) objectionToRun(request *v1alpha1.Request) string {
	switch own := r.ownTask(); {
	case request.Action != v1alpha1.ActionRetry:
		return "it was restored without its history; only a retry runs it, from its start"
	case own != nil && own.Spec.Answer != nil:
		return fmt.Sprintf("spec.answer was given to the earlier task, and would answer this one's first question; "+
			`remove it with: kubectl patch agenttask %s --type merge -p '{"spec":{"answer":null}}'`, r.GetName())
	}
	return ""
}

// hold shows why nothing runs, and then marks the orphans, so that to delete the root and apply it
// again is a new run like any other.
func hold(ctx context.Context, p *pass, held *heldError) error {
	// Orphans that are restored later wake no pass.
	switch {
	case held.sign != "" || len(held.orphans) > 0:
		p.wakeIn(time.Second / 10)
	case withinRestoreWindow(p):
		p.wakeIn(time.Second)
	default:
		p.wakeIn(restoreWindow)
	}
	return errors.Join(
		retryConflict(p, writeWithoutJournal(ctx, p, heldStatus(p.root, held))),
		p.deletePodsOf(ctx, p.root),
		markReported(ctx, p, held.orphans),
	)
}

func heldStatus(r root, held *heldError) rootStatus {
	status := r.status()
	status.ObservedGeneration = r.GetGeneration()
	if held.sign != "" {
		status.Phase, status.Reason = v1alpha1.Failed, v1alpha1.ReasonRestored
		status.Message = fmt.Sprintf("not run, since its work may have been done before: %s; "+
			"to run it: kubectl belay retry %s", held.sign, r.GetName())
	}
	if request := r.newRequest(); request != nil {
		refusal := r.objectionToRun(request)
		if held.sign != "" {
			refusal = "the request may have been restored with the object; ask again"
		}
		if refusal != "" {
			status.Request = &v1alpha1.RequestStatus{ID: request.ID, Refusal: refusal}
		}
	}
	return status
}

func markReported(ctx context.Context, p *pass, orphans []client.Object) error {
	var work []func() (*client.Object, error)
	for _, orphan := range orphans[:min(len(orphans), batch)] {
		work = append(work, func() (*client.Object, error) {
			marked, _ := orphan.DeepCopyObject().(client.Object)
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationReported, orphan.GetUID())
			return nil, client.IgnoreNotFound(p.Client.Patch(ctx, marked, client.RawPatch(types.MergePatchType, patch)))
		})
	}
	_, err := inParallel(work)
	return err
}

// replaceable reports whether an orphan is to give up its name to one of the root's tasks. One that has not
// been reported is kept, since the next pass needs it as a sign of a restore.
func (r root) replaceable(orphan *v1alpha1.AgentTask) bool {
	return r.isScopeOf(orphan) || orphan.Annotations[v1alpha1.AnnotationReported] == string(orphan.UID)
}

// withoutOldCopy returns one of the root's tasks as it should be after an old copy was applied over it. The copy
// has brought the label of the earlier root, and with it what people had said to the earlier task.
func (r root) withoutOldCopy(task *v1alpha1.AgentTask) *v1alpha1.AgentTask {
	changed := task.DeepCopy()
	changed.Labels[v1alpha1.LabelScope] = string(r.GetUID())
	changed.Spec.Answer, changed.Spec.Suspend, changed.Spec.Cancel = nil, false, false
	return changed
}
