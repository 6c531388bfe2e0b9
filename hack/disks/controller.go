//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// Kubernetes sets this on a claim once its class exists and the claim is due a volume.
	requestedAnnotation = "volume.kubernetes.io/storage-provisioner"
	// Kubernetes leaves the deletion of a volume that has this to its provisioner.
	provisionedAnnotation = "pv.kubernetes.io/provisioned-by"
	// On a StorageClass, this says how long its disks take to attach, as in "5s".
	attachDelayAnnotation = driverName + "/attach-delay"
	detachFinalizer       = driverName + "/detach"
)

// cloud does what a cloud's disk service does together with CSI's external provisioner and attacher.
type cloud struct {
	client    client.Client
	events    events.EventRecorder
	disks     diskFolder
	pidFolder string
}

func runController(disks diskFolder, pidFolder string) error {
	ctrl.SetLogger(klog.Background())
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		// An attachment takes up a worker for the whole of its delay.
		Controller: config.Controller{MaxConcurrentReconciles: 64},
	})
	if err != nil {
		return err
	}
	c := cloud{client: mgr.GetClient(), events: mgr.GetEventRecorder(driverName), disks: disks, pidFolder: pidFolder}
	err = errors.Join(
		watch(mgr, &corev1.PersistentVolumeClaim{}, c.provision),
		watch(mgr, &corev1.PersistentVolume{}, c.reclaim),
		watch(mgr, &storagev1.VolumeAttachment{}, c.attachOrDetach),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

// handler is a reconciler that runs again only after a change or an error.
type handler[T client.Object] func(context.Context, T) error

func (h handler[T]) Reconcile(ctx context.Context, object T) (ctrl.Result, error) {
	return ctrl.Result{}, h(ctx, object)
}

func watch[T client.Object](mgr ctrl.Manager, kind T, handle handler[T]) error {
	return ctrl.NewControllerManagedBy(mgr).For(kind).Complete(reconcile.AsReconciler(mgr.GetClient(), handle))
}

func (c cloud) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Annotations[requestedAnnotation] != driverName || claim.Spec.VolumeName != "" {
		return nil
	}
	modes := claim.Spec.AccessModes
	if slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) {
		c.events.Eventf(claim, nil, corev1.EventTypeWarning, "ProvisioningFailed", "Provision",
			"a disk attaches to one node at a time, so it cannot be %v", modes)
		return nil
	}
	name := "pvc-" + string(claim.UID)
	if err := c.disks.create(ctx, name, claim.Spec.Resources.Requests.Storage().Value()); err != nil {
		return err
	}
	owner := &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	return client.IgnoreAlreadyExists(c.client.Create(ctx, &corev1.PersistentVolume{
		Name: name, Annotations: map[string]string{provisionedAnnotation: driverName},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:                      owner,
			StorageClassName:              *claim.Spec.StorageClassName,
			AccessModes:                   modes,
			Capacity:                      claim.Spec.Resources.Requests,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,

			CSI: &corev1.CSIPersistentVolumeSource{Driver: driverName, VolumeHandle: name, FSType: "ext4"},
		},
	}))
}

func (c cloud) reclaim(ctx context.Context, volume *corev1.PersistentVolume) error {
	if volume.Annotations[provisionedAnnotation] != driverName || volume.Status.Phase != corev1.VolumeReleased ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	if err := ignoreMissing(os.Remove(c.disks.path(volume.Name))); err != nil {
		return err
	}
	return client.IgnoreNotFound(c.client.Delete(ctx, volume))
}

func (c cloud) attachOrDetach(ctx context.Context, attachment *storagev1.VolumeAttachment) error {
	disk := attachment.Spec.Source.PersistentVolumeName
	switch {
	case attachment.Spec.Attacher != driverName || disk == nil:
		return nil
	case attachment.DeletionTimestamp != nil:
		return c.detach(ctx, attachment, *disk)
	case controllerutil.AddFinalizer(attachment, detachFinalizer):
		return c.client.Update(ctx, attachment)
	case !attachment.Status.Attached:
		return c.attach(ctx, attachment, *disk)
	}
	return nil
}

func (c cloud) attach(ctx context.Context, attachment *storagev1.VolumeAttachment, disk string) error {
	delay, err := c.attachDelay(ctx, disk)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
	}
	attachment.Status.Attached = true
	return c.client.Status().Update(ctx, attachment)
}

func (c cloud) attachDelay(ctx context.Context, disk string) (time.Duration, error) {
	var volume corev1.PersistentVolume
	if err := c.client.Get(ctx, client.ObjectKey{Name: disk}, &volume); err != nil {
		return 0, err
	}
	var class storagev1.StorageClass
	if err := c.client.Get(ctx, client.ObjectKey{Name: volume.Spec.StorageClassName}, &class); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	text, set := class.Annotations[attachDelayAnnotation]
	if !set {
		return 0, nil
	}
	delay, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%s of StorageClass %q: %w", attachDelayAnnotation, class.Name, err)
	}
	return delay, nil
}

// detach takes a disk from a node. After a forced detach the node still has it mounted, and must not write again.
func (c cloud) detach(ctx context.Context, attachment *storagev1.VolumeAttachment, disk string) error {
	err := c.disks.cut(c.pidFolder, attachment.Spec.NodeName, func(mounted string) bool { return mounted == disk })
	if err != nil {
		return err
	}
	controllerutil.RemoveFinalizer(attachment, detachFinalizer)
	return client.IgnoreNotFound(c.client.Update(ctx, attachment))
}
