package controller

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/plan"
)

// +kubebuilder:rbac:groups=belay.dev,resources=agentmodels,verbs=list;watch
// +kubebuilder:rbac:groups=belay.dev,resources=agentmodels/status,verbs=update

// modelReconciler says in an AgentModel's status whether it is usable. It never calls the provider,
// which would cost money: it reports what the provider said to the last real call.
type modelReconciler struct{ Deps }

func (r modelReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var model v1alpha1.AgentModel
	if err := r.Client.Get(ctx, req.NamespacedName, &model); apierrors.IsNotFound(err) {
		return reconcile.Result{}, r.Journal.DeleteRefusal(ctx, req.String())
	} else if err != nil {
		return reconcile.Result{}, err
	}
	was := model.Status.DeepCopy()
	status := &model.Status
	status.ObservedGeneration, status.Reason, status.Message = model.Generation, "Usable", ""
	// Secrets are not watched, so it looks again: soon while one is missing.
	phase, again := v1alpha1.Completed, 10*time.Second

	chain, err := r.Models.Chain(ctx, req.Namespace, req.Name)
	if problem, unusable := errors.AsType[*agentmodel.UnusableError](err); unusable {
		phase, again, status.Reason, status.Message = v1alpha1.Failed, 2*time.Second, problem.Reason, problem.Message
	} else if err != nil {
		return reconcile.Result{}, err
	} else if refusal, err := r.Journal.Refusal(ctx, req.String(), chain[0].Version()); err != nil {
		return reconcile.Result{}, err
	} else if refusal != "" {
		phase, status.Reason, status.Message = v1alpha1.Failed, "ProviderRefused", plan.OneLine(refusal, 1024)
	}
	status.SetConditions(phase, *stamp(r.Clock.Now()))
	if !equality.Semantic.DeepEqual(was, status) {
		if err := r.Client.Status().Update(ctx, &model); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	return reconcile.Result{RequeueAfter: again}, nil
}
