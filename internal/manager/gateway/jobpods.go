package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// This file serves the Pods of background jobs.

// beginJob gives the command to one process of one Pod, whatever Kubernetes starts.
func (g *Gateway) beginJob(ctx context.Context, caller pod, in protocol.JobBegin) (none protocol.JobGrant, err error) {
	if in.Key == "" || len(in.Key) > 64 {
		return none, refuse(http.StatusBadRequest, "a request for the command needs a key of 1 to 64 bytes")
	}
	job, err := g.jobOfPod(ctx, caller)
	if err != nil {
		return none, err
	}
	if job.Phase == v1alpha1.Pending {
		if err := g.checkJobObject(ctx, job.Object); err != nil {
			return none, err
		}
	}
	process := jobplan.Process{Pod: caller.UID, PodName: caller.Name, Key: in.Key}
	job, err = g.journal.StepJob(ctx, job.JobKey, jobplan.Start{Process: process}, time.Now())
	if err != nil {
		return none, err
	}
	if !job.RunBy(process) || job.Phase.Ended() {
		return none, refuse(http.StatusConflict,
			"BackgroundJob %s has been started or stopped already, so this Pod runs nothing", job.Object.Name)
	}
	exclude := strings.FieldsFunc(job.Exclude, func(r rune) bool { return r == '\n' })
	return protocol.JobGrant{
		Command: job.Command, Timeout: time.Until(job.Deadline()), Files: job.Base, Exclude: exclude,
	}, nil
}

// checkJobObject keeps a job from starting that was deleted or orphaned while no manager ran, and that the
// controller has yet to stop. The Pod asks again after its error, since the cache may also just be behind.
func (g *Gateway) checkJobObject(ctx context.Context, reference journal.Object) error {
	var object v1alpha1.BackgroundJob
	key := client.ObjectKey{Namespace: reference.Namespace, Name: reference.Name}
	if err := g.client.Get(ctx, key, &object, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if object.UID != reference.UID || pods.Orphaned(&object) {
		return errors.New("the BackgroundJob has been replaced, or has lost its owner")
	}
	return nil
}

func (g *Gateway) reportJob(ctx context.Context, caller pod, in protocol.JobReport) (none struct{}, err error) {
	if len(in.Output) > protocol.JobOutput {
		return none, refuse(http.StatusRequestEntityTooLarge,
			"a report may have %d bytes of output", protocol.JobOutput)
	}
	if in.Files != "" {
		if err := checkStored(in.Files); err != nil {
			return none, err
		}
	}
	job, err := g.jobOfPod(ctx, caller)
	if err != nil {
		return none, err
	}
	process := jobplan.Process{Pod: caller.UID, PodName: caller.Name, Key: in.Key}
	if !job.RunBy(process) {
		return none, refuse(http.StatusForbidden, "the job is not this process's to report on")
	}
	_, err = g.journal.StepJob(ctx, job.JobKey, jobplan.PodReport{Process: process, JobReport: in}, time.Now())
	return none, err
}

func (g *Gateway) jobOfPod(ctx context.Context, caller pod) (journal.Job, error) {
	var object corev1.Pod
	err := g.client.Get(ctx, caller.NamespacedName, &object, client.UnsafeDisableDeepCopy)
	if err != nil || object.UID != caller.UID {
		// The cache may be behind. A Pod that is gone loses its token, and so stops asking.
		return journal.Job{}, cmp.Or(err, errors.New("the Pod is not known yet"))
	}
	job, err := g.journal.JobOf(ctx, caller.Namespace, types.UID(object.Labels[protocol.LabelJob]))
	if errors.Is(err, journal.ErrNotFound) {
		return job, refuse(http.StatusNotFound,
			"Pod %s belongs to no BackgroundJob that the journal knows", caller.Name)
	}
	return job, err
}
