// Command provisioner is the local cluster's storage driver. It gives each claim of a StorageClass
// whose provisioner is belay.dev/local a folder of its own, and removes the folder with the claim.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	name = "belay.dev/local"
	// Kubernetes sets this on a claim once its class exists and the claim is due a volume.
	requestedAnnotation = "volume.kubernetes.io/storage-provisioner"
	// Kubernetes leaves the deletion of a volume that has this to its provisioner.
	provisionedAnnotation = "pv.kubernetes.io/provisioned-by"
)

type provisioner struct {
	client client.Client
	dir    string
}

func main() {
	dir := flag.String("dir", "", "the folder that holds the volumes")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(*dir); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) error {
	if !filepath.IsAbs(dir) {
		return errors.New("--dir must be an absolute path")
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	p := provisioner{client: mgr.GetClient(), dir: dir}
	if err := errors.Join(
		ctrl.NewControllerManagedBy(mgr).For(&corev1.PersistentVolumeClaim{}).Complete(reconcile.AsReconciler(p.client, supplier(p))),
		ctrl.NewControllerManagedBy(mgr).For(&corev1.PersistentVolume{}).Complete(reconcile.AsReconciler(p.client, reclaimer(p))),
	); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

type supplier provisioner

// Reconcile makes a local volume, not a hostPath one, because only that honours fsGroup.
func (s supplier) Reconcile(ctx context.Context, claim *corev1.PersistentVolumeClaim) (ctrl.Result, error) {
	if claim.Annotations[requestedAnnotation] != name || claim.Spec.VolumeName != "" {
		return ctrl.Result{}, nil
	}
	volume := "pvc-" + string(claim.UID)
	path := filepath.Join(s.dir, volume)
	if err := os.MkdirAll(path, 0o755); err != nil {
		return ctrl.Result{}, err
	}
	linux := corev1.NodeSelectorRequirement{Key: corev1.LabelOSStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"linux"}}
	return ctrl.Result{}, client.IgnoreAlreadyExists(s.client.Create(ctx, &corev1.PersistentVolume{
		Name: volume, Annotations: map[string]string{provisionedAnnotation: name},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			StorageClassName:              *claim.Spec.StorageClassName,
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      claim.Spec.Resources.Requests,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path}},
			// A local volume must say which nodes have it. There is only one.
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{linux}}},
			}},
		},
	}))
}

type reclaimer provisioner

func (r reclaimer) Reconcile(ctx context.Context, volume *corev1.PersistentVolume) (ctrl.Result, error) {
	if volume.Annotations[provisionedAnnotation] != name || volume.Status.Phase != corev1.VolumeReleased ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return ctrl.Result{}, nil
	}
	if err := os.RemoveAll(filepath.Join(r.dir, volume.Name)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.client.Delete(ctx, volume))
}
