package gateway

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups=belay.dev,resources=backgroundjobs,verbs=create

// maxQueried is the most jobs that an agent may run at once.
const maxQueried = 100

// jobID also bounds the jobs of one run.
var jobID = regexp.MustCompile(`^bg_[0-9]{4}$`)

// startJob journals an agent's job and then creates its object. All but the command and the timeout
// comes from the lease, so a model cannot choose an image, a Secret or an identity.
func (g *Gateway) startJob(ctx context.Context, lease journal.Lease, in protocol.StartJob) (none struct{}, err error) {
	a := lease.Assignment
	switch err := protocol.CheckCommand(in.Command); {
	case !slices.Contains(a.Agent.Tools, "Bash"):
		return none, refuse(http.StatusForbidden, "only an agent with the Bash tool may start a background job")
	case !jobID.MatchString(in.ID):
		return none, refuse(http.StatusBadRequest, "%.40q is not an id from bg_0001 to bg_9999", in.ID)
	case err != nil:
		return none, refuse(http.StatusBadRequest, "%v", err)
	}
	timeout := journal.DefaultJobTimeout
	if in.Timeout > 0 {
		timeout = max(min(in.Timeout, protocol.MaxCommandTime).Round(time.Millisecond), time.Millisecond)
	}
	job, err := g.journal.StartJob(ctx, lease, journal.Job{
		JobKey: journal.JobKey{Run: lease.Run, ID: in.ID}, Scope: lease.Scope, Owner: a.Object,
		Object:  journal.Object{Kind: v1alpha1.KindJob, Namespace: a.Object.Namespace, Name: jobName(a.Object.Name, lease.Run, in.ID)},
		Command: in.Command, Timeout: timeout, Created: time.Now(),
	}, a.Agent.MaxJobs)
	if errors.Is(err, journal.ErrTooManyJobs) {
		return none, refuse(http.StatusConflict, "this task already has %d background jobs running, which is its limit; "+
			"wait for one with TaskOutput, or end one with TaskStop", a.Agent.MaxJobs)
	}
	if err != nil || job.Object.UID != "" || job.Phase.Ended() {
		return none, err
	}
	err = g.createJob(ctx, lease, job)
	if pods.DeniedForNow(err) && time.Since(job.Created) < 3*time.Minute {
		return none, err // the runner asks again
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		// The agent learns of this as of any other end, and its next job gets the next id.
		return none, g.haltJob(ctx, job.JobKey, journal.Verdict{Phase: v1alpha1.Failed, Reason: "Refused", Message: protocol.Cut(err.Error(), 1024)})
	}
	return none, client.IgnoreAlreadyExists(err)
}

// jobName is short enough for a Job, and differs between the runs of a task.
func jobName(task, run, id string) string {
	sum := sha256.Sum256([]byte(run))
	suffix := fmt.Sprintf("-%s-%x", strings.ReplaceAll(id, "_", "-"), sum[:4])
	return strings.TrimRight(protocol.Cut(task, 63-len(suffix)), "-.") + suffix
}

func (g *Gateway) createJob(ctx context.Context, lease journal.Lease, job journal.Job) error {
	var task v1alpha1.AgentTask
	if err := g.client.Get(ctx, client.ObjectKey{Namespace: job.Owner.Namespace, Name: job.Owner.Name}, &task, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	owner := &metav1.ObjectMeta{Name: job.Owner.Name, UID: job.Owner.UID}
	return g.client.Create(ctx, &v1alpha1.BackgroundJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Object.Namespace, Name: job.Object.Name, Labels: pods.Inherit(task.Labels, job.Scope),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, v1alpha1.GroupVersion.WithKind(v1alpha1.KindTask))}},
		Spec: v1alpha1.BackgroundJobSpec{Command: job.Command, Timeout: v1alpha1.Duration(job.Timeout.String()),
			WorkspaceClaimName: lease.Assignment.Claim, PodSettings: lease.Assignment.Pod},
	})
}

func (g *Gateway) haltJob(ctx context.Context, key journal.JobKey, v journal.Verdict) error {
	_, err := g.journal.UpdateJob(ctx, key, func(job *journal.Job) { job.Halt(v, time.Now()) })
	if errors.Is(err, journal.ErrNotFound) {
		return nil
	}
	return err
}

// queryJobs answers a Stop once the jobs are dead, or after a heartbeat.
func (g *Gateway) queryJobs(ctx context.Context, lease journal.Lease, in protocol.JobQuery) (jobs []protocol.Job, err error) {
	if len(in.IDs) > maxQueried || slices.ContainsFunc(in.IDs, func(id string) bool { return !jobID.MatchString(id) }) {
		return nil, refuse(http.StatusBadRequest, "a query takes at most %d ids such as bg_0001", maxQueried)
	}
	if in.Stop {
		for _, id := range in.IDs {
			verdict := journal.Verdict{Phase: v1alpha1.Cancelled, Reason: "Stopped", Message: "its agent stopped it"}
			if err := g.haltJob(ctx, journal.JobKey{Run: lease.Run, ID: id}, verdict); err != nil {
				return nil, err
			}
		}
	}
	err = g.journal.AwaitJobs(ctx, lease.Run, protocol.Heartbeat, func() (bool, error) {
		jobs = nil
		ended := 0
		for _, id := range in.IDs {
			job, err := g.job(ctx, lease, id)
			if err != nil {
				return false, err
			}
			if jobs = append(jobs, job); job.Ended {
				ended++
			}
		}
		return ended == len(jobs) || !in.Stop && (!in.Wait || ended > 0), nil
	})
	return jobs, err
}

// job also knows the results of the attempts that a retry goes on from.
func (g *Gateway) job(ctx context.Context, lease journal.Lease, id string) (protocol.Job, error) {
	for _, origin := range slices.Concat([]protocol.Origin{{RunID: lease.Run}}, lease.Assignment.Origins) {
		if origin.Turn != 0 {
			break // a rewind has taken back what the job did
		}
		job, err := g.journal.Job(ctx, journal.JobKey{Run: origin.RunID, ID: id})
		if errors.Is(err, journal.ErrNotFound) {
			continue
		}
		if err != nil || origin.RunID == lease.Run || job.Phase.Ended() {
			return protocol.Job{ID: id, Phase: string(job.Phase), Ended: job.Phase.Ended(), ExitCode: job.ExitCode,
				Message: job.Message, Output: job.Output, Dropped: job.Dropped}, err
		}
	}
	return protocol.Job{ID: id, Phase: string(v1alpha1.Cancelled), Ended: true,
		Message: "it belonged to an earlier attempt at this task, and ended with that"}, nil
}
