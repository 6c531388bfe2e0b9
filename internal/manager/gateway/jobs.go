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
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// This file serves the agents that start background jobs and wait for them.

// +kubebuilder:rbac:groups=belay.dev,resources=backgroundjobs,verbs=create

const (
	// maxQueried is the most jobs that an agent may run at once.
	maxQueried = 100
	// denialPatience is how long an API server that has just started may go on refusing a job's object.
	denialPatience = 3 * time.Minute
)

// jobID also bounds the jobs of one run.
var jobID = regexp.MustCompile(`^bg_[0-9]{4}$`)

// startJob journals an agent's job and then creates its object. All but the command and the timeout
// comes from the lease, so a model cannot choose an image, a Secret or an identity.
func (g *Gateway) startJob(ctx context.Context, lease journal.Lease, in protocol.StartJob) (none struct{}, err error) {
	agent, task := lease.Assignment.Agent, lease.Assignment.Object
	if err := checkStart(agent.Tools, in); err != nil {
		return none, err
	}
	job := journal.Job{
		Run: lease.Run, ID: in.ID, Scope: lease.Scope, Owner: task, Command: in.Command,
		Object: journal.Object{Kind: v1alpha1.KindJob, Namespace: task.Namespace,
			Name: jobName(task.Name, lease.Run, in.ID)},
	}
	if lease.Assignment.Copy != nil {
		if err := checkStored(in.Files); err != nil {
			return none, err
		}
		job.Base, job.Exclude = in.Files, strings.Join(lease.Assignment.Exclude, "\n")
	}
	create := jobplan.Create{Timeout: jobTimeout(in.Timeout)}
	job, err = g.journal.AddAgentJob(ctx, lease, job, create, time.Now(), agent.MaxJobs)
	if errors.Is(err, journal.ErrTooManyJobs) {
		return none, refuse(http.StatusConflict, "this task already has %d background jobs running, "+
			"which is its limit; wait for one with TaskOutput, or end one with TaskStop", agent.MaxJobs)
	}
	if err != nil || job.Object.UID != "" || job.Phase.Ended() {
		return none, err
	}

	err = g.createJob(ctx, lease, job)
	if pods.DeniedForNow(err) && time.Since(job.Created) < denialPatience {
		return none, err // The runner asks again.
	}
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		// The agent learns of this as of any other end, and its next job gets the next id.
		return none, g.stopJob(ctx, job.JobKey, jobplan.ObjectRefused{Message: err.Error()})
	}
	return none, client.IgnoreAlreadyExists(err)
}

func checkStart(tools []string, in protocol.StartJob) error {
	if !slices.Contains(tools, "Bash") {
		return refuse(http.StatusForbidden, "only an agent with the Bash tool may start a background job")
	}
	if !jobID.MatchString(in.ID) {
		return refuse(http.StatusBadRequest, "%.40q is not an id from bg_0001 to bg_9999", in.ID)
	}
	if err := protocol.CheckCommand(in.Command); err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	return nil
}

// checkStored refuses what is not the id of a checkpoint.
func checkStored(id string) error {
	if _, _, err := snapshot.RootBlob(id); err != nil {
		return refuse(http.StatusBadRequest, "%.80q is not the id of files in the store", id)
	}
	return nil
}

// jobTimeout makes of what a model asks for a timeout that the API takes.
func jobTimeout(asked time.Duration) time.Duration {
	if asked <= 0 {
		return jobplan.DefaultTimeout
	}
	return max(min(asked, protocol.MaxCommandTime).Round(time.Millisecond), time.Millisecond)
}

// jobName is short enough for a Job, and differs between the runs of a task.
func jobName(task, run, id string) string {
	sum := sha256.Sum256([]byte(run))
	suffix := fmt.Sprintf("-%s-%x", strings.ReplaceAll(id, "_", "-"), sum[:4])
	return strings.TrimRight(protocol.Cut(task, 63-len(suffix)), "-.") + suffix
}

func (g *Gateway) createJob(ctx context.Context, lease journal.Lease, job journal.Job) error {
	var task v1alpha1.AgentTask
	key := client.ObjectKey{Namespace: job.Owner.Namespace, Name: job.Owner.Name}
	if err := g.client.Get(ctx, key, &task, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	owner := metav1.NewControllerRef(&metav1.ObjectMeta{Name: job.Owner.Name, UID: job.Owner.UID},
		v1alpha1.GroupVersion.WithKind(v1alpha1.KindTask))
	return g.client.Create(ctx, &v1alpha1.BackgroundJob{
		Namespace: job.Object.Namespace, Name: job.Object.Name,
		Labels: pods.Inherit(task.Labels, job.Scope), OwnerReferences: []metav1.OwnerReference{*owner},
		Spec: v1alpha1.BackgroundJobSpec{Command: job.Command, Timeout: v1alpha1.Duration(job.Timeout.String()),
			WorkspaceClaimName: lease.Assignment.Claim, PodSettings: lease.Assignment.Pod},
	})
}

// stopJob takes a job that the journal does not know for stopped.
func (g *Gateway) stopJob(ctx context.Context, key journal.JobKey, why jobplan.Input) error {
	_, err := g.journal.StepJob(ctx, key, why, time.Now())
	if errors.Is(err, journal.ErrNotFound) {
		return nil
	}
	return err
}

// queryJobs returns jobs as they stand. It answers a Wait once one has ended, and a Stop once all have, or
// either after a heartbeat.
func (g *Gateway) queryJobs(ctx context.Context, lease journal.Lease, in protocol.JobQuery) ([]protocol.Job, error) {
	malformed := func(id string) bool { return !jobID.MatchString(id) }
	if len(in.IDs) > maxQueried || slices.ContainsFunc(in.IDs, malformed) {
		return nil, refuse(http.StatusBadRequest, "a query takes at most %d ids such as bg_0001", maxQueried)
	}
	awaited := 0
	switch {
	case in.Stop:
		awaited = len(in.IDs)
		for _, id := range in.IDs {
			if err := g.stopJob(ctx, journal.JobKey{Run: lease.Run, ID: id}, jobplan.StopByAgent{}); err != nil {
				return nil, err
			}
		}
	case in.Wait:
		awaited = min(1, len(in.IDs))
	}

	var jobs []protocol.Job
	err := g.journal.AwaitJobs(ctx, lease.Run, protocol.Heartbeat, func() (bool, error) {
		jobs = nil
		ended := 0
		for _, id := range in.IDs {
			job, err := g.job(ctx, lease, id)
			if err != nil {
				return false, err
			}
			jobs = append(jobs, job)
			if job.Ended {
				ended++
			}
		}
		return ended >= awaited, nil
	})
	return jobs, err
}

// job also knows the results of the attempts that a retry goes on from.
func (g *Gateway) job(ctx context.Context, lease journal.Lease, id string) (protocol.Job, error) {
	for _, origin := range slices.Concat([]protocol.Origin{{RunID: lease.Run}}, lease.Assignment.Origins) {
		if origin.Turn != 0 {
			break // A rewind has taken back what the job did.
		}
		job, err := g.journal.Job(ctx, journal.JobKey{Run: origin.RunID, ID: id})
		if errors.Is(err, journal.ErrNotFound) {
			continue
		}
		if err != nil || origin.RunID == lease.Run || job.Phase.Ended() {
			return protocol.Job{ID: id, Phase: string(job.Phase), Ended: job.Phase.Ended(), ExitCode: job.ExitCode,
				Message: job.Message, Output: job.Output, Dropped: job.Dropped, Base: job.Base, Files: job.Files}, err
		}
	}
	return protocol.Job{ID: id, Phase: string(v1alpha1.Cancelled), Ended: true,
		Message: "it belonged to an earlier attempt at this task, and ended with that"}, nil
}
