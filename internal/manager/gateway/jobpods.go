package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// claimJob lets one process of one Pod run the job, whatever Kubernetes starts.
func (g *Gateway) claimJob(ctx context.Context, caller pod, in protocol.JobClaim) (protocol.JobGrant, error) {
	if in.Key == "" || len(in.Key) > 64 {
		return protocol.JobGrant{}, refuse(http.StatusBadRequest, "a claim needs a key of 1 to 64 bytes")
	}
	job, err := g.updateOwnJob(ctx, caller, func(job *journal.Job) {
		if job.Key == "" && job.Stopping.IsZero() {
			job.Pod, job.PodName, job.Key = caller.UID, caller.Name, in.Key
			job.Started, job.Verdict = time.Now(), journal.Verdict{Phase: v1alpha1.Running}
		}
	})
	if err == nil && (job.Pod != caller.UID || job.Key != in.Key || job.Phase.Ended()) {
		err = refuse(http.StatusConflict, "BackgroundJob %s has been started or stopped already, so this Pod runs nothing", job.Object.Name)
	}
	return protocol.JobGrant{Command: job.Command, Timeout: time.Until(job.Deadline())}, err
}

func (g *Gateway) reportJob(ctx context.Context, caller pod, in protocol.JobReport) (none struct{}, err error) {
	if len(in.Output) > protocol.JobOutput {
		return none, refuse(http.StatusRequestEntityTooLarge, "a report may have %d bytes of output", protocol.JobOutput)
	}
	claimed := func(job *journal.Job) bool { return job.Pod == caller.UID && job.Key == in.Key }
	job, err := g.updateOwnJob(ctx, caller, func(job *journal.Job) {
		if !claimed(job) || job.Dead {
			return
		}
		switch job.Output, job.Dropped, job.Dead = in.Output, in.Dropped, in.Over; {
		case !in.Over:
		case in.ExitCode != nil && *in.ExitCode == 0:
			job.ExitCode, job.Verdict = in.ExitCode, journal.Verdict{Phase: v1alpha1.Completed}
		case in.ExitCode != nil:
			job.ExitCode, job.Verdict = in.ExitCode, failedWith(*in.ExitCode, in.OOMKilled)
		case in.TimedOut:
			job.Halt(job.TimedOut(), time.Now())
		case in.Error != "":
			job.Halt(journal.Verdict{Phase: v1alpha1.Failed, Reason: "StartFailed", Message: "the shell did not start: " + protocol.Cut(in.Error, 512)}, time.Now())
		}
	})
	if err == nil && !claimed(&job) {
		err = refuse(http.StatusForbidden, "the job is not this process's to report on")
	}
	return none, err
}

func failedWith(code int32, oomKilled bool) journal.Verdict {
	if oomKilled {
		return journal.Verdict{Phase: v1alpha1.Failed, Reason: pods.ReasonOOMKilled, Message: "the command ran out of memory: raise resources.limits.memory"}
	}
	return journal.Verdict{Phase: v1alpha1.Failed, Reason: pods.ReasonError, Message: fmt.Sprintf("the command exited with code %d", code)}
}

// updateOwnJob changes the job of the calling Pod.
func (g *Gateway) updateOwnJob(ctx context.Context, caller pod, change func(*journal.Job)) (journal.Job, error) {
	var object corev1.Pod
	err := g.client.Get(ctx, caller.NamespacedName, &object, client.UnsafeDisableDeepCopy)
	if err != nil || object.UID != caller.UID {
		// The cache may be behind. A Pod that is gone loses its token, and so stops asking.
		return journal.Job{}, cmp.Or(err, errors.New("the Pod is not known yet"))
	}
	job, err := g.journal.JobOf(ctx, caller.Namespace, types.UID(object.Labels[protocol.LabelJob]))
	if err == nil {
		job, err = g.journal.UpdateJob(ctx, job.JobKey, change)
	}
	if errors.Is(err, journal.ErrNotFound) {
		err = refuse(http.StatusNotFound, "Pod %s belongs to no BackgroundJob that the journal knows", caller.Name)
	}
	return job, err
}
