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
	err := r.Client.Get(ctx, req.NamespacedName, &model)
	if apierrors.IsNotFound(err) {
		return reconcile.Result{}, r.Journal.DeleteRefusal(ctx, req.String())
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	was := model.Status.DeepCopy()
	status := &model.Status
	status.ObservedGeneration = model.Generation
	status.Reason, status.Message, err = r.check(ctx, req)
	if err != nil {
		return reconcile.Result{}, err
	}
	overspent, err := r.showSpending(ctx, &model)
	if err != nil {
		return reconcile.Result{}, err
	}
	if overspent != "" && status.Reason == v1alpha1.ReasonUsable {
		status.Reason, status.Message = v1alpha1.ReasonBudgetExceeded, overspent
	}

	// Secrets are not watched, so it looks again: soon while one is missing.
	phase, again := v1alpha1.Failed, 10*time.Second
	switch status.Reason {
	case v1alpha1.ReasonUsable:
		phase = v1alpha1.Completed
	case v1alpha1.ReasonBudgetExceeded:
		phase = v1alpha1.WaitingInput
	case v1alpha1.ReasonProviderRefused:
	default:
		again = 2 * time.Second
	}
	status.SetConditions(phase, *stamp(r.Clock.Now()))
	if !equality.Semantic.DeepEqual(was, status) {
		if err := r.Client.Status().Update(ctx, &model); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// check says whether a model is usable, and if not, why.
func (r modelReconciler) check(ctx context.Context, req reconcile.Request) (reason, message string, err error) {
	chain, err := r.Models.Chain(ctx, req.Namespace, req.Name)
	if problem, ok := errors.AsType[*agentmodel.UnusableError](err); ok {
		return problem.Reason, problem.Message, nil
	}
	if err != nil {
		return "", "", err
	}
	refusal, err := r.Journal.Refusal(ctx, req.String(), chain[0].Version())
	if err != nil {
		return "", "", err
	}
	if refusal != "" {
		return v1alpha1.ReasonProviderRefused, plan.OneLine(refusal, 1024), nil
	}
	return v1alpha1.ReasonUsable, "", nil
}
