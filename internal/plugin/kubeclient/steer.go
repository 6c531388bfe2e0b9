package kubeclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
)

// patch is a JSON merge patch of the fields that steer work. A typed update would also rewrite inputs that are not
// strings.
type patch struct {
	Metadata struct {
		// UID makes the API server refuse the patch if another object has taken the name.
		UID         types.UID         `json:"uid"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	// Spec has the switches to set. A nil one is removed.
	Spec map[string]*bool `json:"spec"`
}

// setSwitch sets or removes a boolean field of the spec, and sets annotations with it.
func (c *Client) setSwitch(ctx context.Context, object client.Object, field string, on bool,
	annotations map[string]string) error {
	p := patch{Spec: map[string]*bool{field: nil}}
	p.Metadata.UID = object.GetUID()
	p.Metadata.Annotations = annotations
	if on {
		p.Spec[field] = &on
	}
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	err = c.kube.Patch(ctx, object, client.RawPatch(types.MergePatchType, data))
	if err != nil {
		_, gone := c.Reread(ctx, object)
		return cmp.Or(gone, err)
	}
	return nil
}

// Suspend sets spec.suspend.
func (c *Client) Suspend(ctx context.Context, object client.Object) error {
	return c.setSwitch(ctx, object, "suspend", true, nil)
}

// Resume removes spec.suspend.
func (c *Client) Resume(ctx context.Context, object client.Object) error {
	s := viewmodel.Summarize(object)
	owner := ownerOf(object)
	if owner != nil && !s.Suspend && s.Phase == v1alpha1.Suspended && !s.Stale {
		return fmt.Errorf("task %s is suspended as part of %s; resume that instead", s.Name, owner.Name)
	}
	return c.setSwitch(ctx, object, "suspend", false, nil)
}

// Cancel sets spec.cancel, unless the work has come to another end.
func (c *Client) Cancel(ctx context.Context, object client.Object) error {
	s := viewmodel.Summarize(object)
	if s.Over() && s.Phase != v1alpha1.Cancelled {
		return fmt.Errorf("%s has already ended as %s", s.Ref(), s.Phase)
	}
	// The signature holds only if this patch is the next change of the spec. A job's cancel is not signed.
	annotations := map[string]string{}
	if s.Kind != v1alpha1.KindJob && !s.Cancel {
		act := v1alpha1.ActOfCancel(object.GetUID(), object.GetGeneration()+1)
		sign(annotations, v1alpha1.AnnotationCancelledBy, c.signer(ctx), act)
	}
	return c.setSwitch(ctx, object, "cancel", true, annotations)
}

// Request asks for a retry or a rewind, and waits until the manager has done or refused it.
// It removes spec.cancel, under which neither could start anything.
func (c *Client) Request(ctx context.Context, root client.Object, request v1alpha1.Request,
	timeout time.Duration) error {
	if err := checkCanAct(root, request); err != nil {
		return err
	}
	request.ID = strings.ToLower(string(request.Action) + "-" + rand.Text()[:10])
	value, err := json.Marshal(request)
	if err != nil {
		return err
	}
	annotations := map[string]string{v1alpha1.AnnotationRequest: string(value)}
	act := v1alpha1.ActOfAnnotation(root.GetUID(), v1alpha1.AnnotationRequest, string(value))
	sign(annotations, v1alpha1.AnnotationRequestedBy, c.signer(ctx), act)
	if err := c.setSwitch(ctx, root, "cancel", false, annotations); err != nil {
		return err
	}

	ref := viewmodel.Summarize(root).Ref()
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		now, err := c.Reread(ctx, root)
		if err != nil {
			return false, err
		}
		reply := viewmodel.Summarize(now).Request
		acknowledged := reply != nil && reply.ID == request.ID
		switch {
		case acknowledged && reply.Refusal != "":
			return false, refused(ref, request, reply.Refusal)
		case acknowledged:
			return true, nil
		case now.GetAnnotations()[v1alpha1.AnnotationRequest] != string(value):
			return false, fmt.Errorf("another request to %s has replaced %s; "+
				`"kubectl belay history" shows which were carried out`, ref, request.ID)
		}
		return false, checkCanAct(now, request)
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%s has not acknowledged request %s, which stays on it and may yet be carried out; "+
			"is the manager running?", ref, request.ID)
	}
	return err
}

// checkCanAct fails where status shows that the manager cannot act on any request. One that was left on the object
// would be carried out by surprise, once the spec is mended or the journal restored.
func checkCanAct(root client.Object, request v1alpha1.Request) error {
	s := viewmodel.Summarize(root)
	if !s.Over() {
		return nil
	}
	switch s.Reason {
	case v1alpha1.ReasonInvalidSpec:
		return refused(s.Ref(), request, "the spec is invalid, and mending it starts the work: "+s.Message)
	case v1alpha1.ReasonJournalLost:
		return refused(s.Ref(), request, s.Message)
	}
	return nil
}

func refused(ref string, request v1alpha1.Request, why string) error {
	return fmt.Errorf("%s refused the %s: %s", ref, strings.ToLower(string(request.Action)), why)
}
