package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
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
	restore := object.GetLabels()[labelVeleroRestore]
	if restore != "" {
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
	return ""
}

// keepsManagedFields is true for an object whose managed fields signOfCopy may have to read.
func keepsManagedFields(object client.Object) bool {
	switch object := object.(type) {
	case *v1alpha1.AgentWorkflow:
		return object.Status.ObservedGeneration < 0
	case *v1alpha1.AgentTask:
		return object.Status.ObservedGeneration < 0 && len(object.OwnerReferences) == 0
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
func (p *pass) unreportedOrphans(ctx context.Context) ([]client.Object, error) {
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

// isScopeOf reports whether an object has the label of this very root.
func (r root) isScopeOf(object client.Object) bool {
	return object.GetLabels()[v1alpha1.LabelScope] == string(r.GetUID())
}

// observeRestore returns a heldError for a restored root, unless a retry has been asked for since.
func (p *pass) observeRestore(ctx context.Context) error {
	// The planner has not seen the request that ended a hold, and would find nothing to retry.
	request, answered := p.world.Request, p.state.Root.Request
	if request != nil && answered != nil && request.ID == answered.ID {
		p.world.Request = nil
	}
	status := p.root.progress()
	held := status.Reason == v1alpha1.ReasonRestored
	if !held && p.version > 0 && (status.Phase.Ended() || !p.withinRestoreWindow()) {
		return nil
	}
	orphans, err := p.unreportedOrphans(ctx)
	if err != nil {
		return err
	}
	if held {
		if len(orphans) > 0 || !p.root.asksToRun() {
			return &heldError{orphans: orphans}
		}
		p.release, p.world.Request = p.world.Request, nil
		return nil
	}
	sign := ""
	if p.version == 0 {
		sign = signOfCopy(p.root)
	}
	if sign == "" && len(orphans) > 0 {
		sign = orphans[0].GetName() + " is left of an earlier one of this name"
	}
	if sign != "" {
		return &heldError{sign: sign}
	}
	return nil
}

func (p *pass) withinRestoreWindow() bool {
	return p.world.Now.Sub(p.root.GetCreationTimestamp().Time) < restoreWindow
}

// acknowledgeRelease journals, with the pass's decision, that the retry of a held root was carried out.
func (p *pass) acknowledgeRelease() {
	if p.state.Pending(p.release) {
		p.state.Root.Request = &v1alpha1.RequestStatus{ID: p.release.ID}
	}
}

// asksToRun reports whether a held root has a new request that ends the hold.
func (r root) asksToRun() bool {
	request := r.newRequest()
	return request != nil && r.objectionToRun(request) == ""
}

// newRequest returns the request annotation, unless status has answered it.
func (r root) newRequest() *v1alpha1.Request {
	request, answered := r.request(), r.requestStatus()
	if request == nil || answered != nil && answered.ID == request.ID {
		return nil
	}
	return request
}

func (r root) requestStatus() *v1alpha1.RequestStatus {
	if r.workflow != nil {
		return r.workflow.Status.Request
	}
	return r.task.Status.Request
}

func (r root) objectionToRun(request *v1alpha1.Request) string {
	switch {
	case request.Action != v1alpha1.ActionRetry:
		return "it was restored without its history; only a retry runs it, from its start"
	case r.task != nil && r.task.Spec.Answer != nil:
		return fmt.Sprintf("spec.answer was given to the earlier task, and would answer this one's first question; "+
			`remove it with: kubectl patch agenttask %s --type merge -p '{"spec":{"answer":null}}'`, r.GetName())
	}
	return ""
}

// hold shows why nothing runs, and then marks the orphans, so that to delete the root and apply it
// again is a new run like any other.
func (p *pass) hold(ctx context.Context, held *heldError) (reconcile.Result, error) {
	err := errors.Join(p.retryConflict(p.writeHold(ctx, held)), p.deleteAllPods(ctx), p.markReported(ctx, held.orphans))
	// Orphans that are restored later wake no pass.
	switch {
	case held.sign != "" || len(held.orphans) > 0:
		p.wakeIn(time.Second / 10)
	case p.withinRestoreWindow():
		p.wakeIn(time.Second)
	default:
		p.wakeIn(restoreWindow)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.wake.Sub(p.world.Now)}, nil
}

func (p *pass) writeHold(ctx context.Context, held *heldError) error {
	was, wasAnswered := p.root.progress(), p.root.requestStatus()
	progress, answered := *was.DeepCopy(), wasAnswered
	if held.sign != "" {
		progress.Phase, progress.Reason = v1alpha1.Failed, v1alpha1.ReasonRestored
		progress.Message = fmt.Sprintf("not run, since its work may have been done before: %s; "+
			"to run it: kubectl belay retry %s", held.sign, p.root.GetName())
	}
	progress.ObservedGeneration = p.root.GetGeneration()
	progress.SetConditions(progress.Phase, *stamp(p.world.Now))

	request := p.root.newRequest()
	if request != nil {
		refusal := p.root.objectionToRun(request)
		if held.sign != "" {
			refusal = "the request may have been restored with the object; ask again"
		}
		if refusal != "" {
			answered = &v1alpha1.RequestStatus{ID: request.ID, Refusal: refusal}
		}
	}
	if answered == wasAnswered && equality.Semantic.DeepEqual(progress, was) {
		return nil
	}

	if p.root.task != nil {
		status := *p.root.task.Status.DeepCopy()
		status.Progress, status.Request = progress, answered
		return p.writeTasks([]func() (*v1alpha1.AgentTask, error){p.statusWrite(ctx, p.root.task, status)})
	}
	workflow := p.root.workflow.DeepCopy()
	workflow.Status.Progress, workflow.Status.Request = progress, answered
	if err := p.Client.Status().Update(ctx, workflow); err != nil {
		return err
	}
	p.workflows.put(workflow, p.world.Now)
	return nil
}

func (p *pass) markReported(ctx context.Context, orphans []client.Object) error {
	var work []func() (*client.Object, error)
	for _, orphan := range orphans[:min(len(orphans), batch)] {
		work = append(work, func() (*client.Object, error) {
			marked, _ := orphan.DeepCopyObject().(client.Object)
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`,
				v1alpha1.AnnotationReported, orphan.GetUID())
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
