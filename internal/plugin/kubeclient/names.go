package kubeclient

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// whoAmI returns the user as the API server knows them, and that server's time.
func (c *Client) whoAmI(ctx context.Context) (v1alpha1.Person, time.Time, error) {
	review := &authenticationv1.SelfSubjectReview{}
	if err := c.kube.Create(ctx, review); err != nil {
		return v1alpha1.Person{}, time.Time{}, fmt.Errorf("asking the API server for your name: %w", err)
	}
	user := review.Status.UserInfo
	if strings.Contains(user.Username, "\n") {
		return v1alpha1.Person{}, time.Time{}, fmt.Errorf("your name, %q, has a line break", user.Username)
	}
	return v1alpha1.Person{Name: user.Username, Groups: user.Groups}, review.CreationTimestamp.Time, nil
}

// signer returns the user, without any groups. Where the API server does not say who that is, the act is
// unnamed, which is better than refused.
func (c *Client) signer(ctx context.Context) v1alpha1.Person {
	me, _, _ := c.whoAmI(ctx)
	return v1alpha1.Person{Name: me.Name}
}

// sign adds a person's signature for an act to some annotations, unless the person is unnamed.
func sign(annotations map[string]string, key string, person v1alpha1.Person, act v1alpha1.Act) {
	if person.Name != "" {
		annotations[key] = person.Sign(act)
	}
}

// signStart puts the user's name on a workflow or a task that is about to be created.
func (c *Client) signStart(ctx context.Context, object client.Object) {
	me, now, err := c.whoAmI(ctx)
	if err == nil {
		annotate(object, v1alpha1.AnnotationStartedBy, v1alpha1.Person{Name: me.Name}.SignStart(now))
	}
}

// annotate leaves the object as it is if there is no value.
func annotate(object client.Object, key, value string) {
	if value == "" {
		return
	}
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
}

// answerer returns the user with those of their groups that a task's open question names. It fails if the manager
// would not take their answer.
func (c *Client) answerer(ctx context.Context, task *v1alpha1.AgentTask) (v1alpha1.Person, error) {
	lists := task.Status.Question.Approvers
	if len(lists) == 0 {
		return c.signer(ctx), nil
	}
	if task.Status.Reason == v1alpha1.ReasonPolicyMissing {
		return v1alpha1.Person{}, fmt.Errorf("task %s cannot be answered: %s", task.Name, task.Status.Message)
	}
	me, _, err := c.whoAmI(ctx)
	if err != nil {
		return me, err
	}
	if refusing := v1alpha1.FirstToRefuse(lists, me); refusing != nil {
		return me, fmt.Errorf("you are %s, and task %s takes an answer only from: %s", me.Name, task.Name, refusing)
	}
	me.Groups = slices.DeleteFunc(me.Groups, func(group string) bool {
		return !slices.ContainsFunc(lists, func(list v1alpha1.Approvers) bool { return slices.Contains(list.Groups, group) })
	})
	return me, nil
}

// mayCount reports whether the approvers of a task's open question may yet let the answer on it count. One that the
// manager has seen and left must not keep them from answering.
func mayCount(task *v1alpha1.AgentTask) bool {
	lists := task.Status.Question.Approvers
	act := v1alpha1.ActOfAnswer(task.UID, task.Status.RunID, *task.Spec.Answer)
	signer := v1alpha1.Signer(task.Annotations[v1alpha1.AnnotationAnsweredBy], act)
	isLeft := task.Status.ObservedGeneration == task.Generation && task.Status.Phase != v1alpha1.Suspended
	return len(lists) == 0 || v1alpha1.FirstToRefuse(lists, signer) == nil && !isLeft
}
