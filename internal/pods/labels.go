package pods

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
)

// trackingLabels are those by which Argo CD and Helm know what is theirs.
var trackingLabels = []string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by"}

// trackingDomains hold the labels by which other tools know what they have deployed or restored. An object that
// had one could be pruned by that tool, or shown as out of sync.
var trackingDomains = []string{
	"argocd.argoproj.io", "toolkit.fluxcd.io", "helm.sh", "applyset.kubernetes.io", "kapp.k14s.io",
	"objectset.rio.cattle.io", "configmanagement.gke.io", "configsync.gke.io", "velero.io",
}

// OwnLabels returns those of an object's labels that its user has set, and that may be passed on to what Belay
// makes for it. Belay's own are left out, since it finds its objects by them.
func OwnLabels(from map[string]string) map[string]string {
	labels := map[string]string{}
	for key, value := range from {
		prefix, _, hasPrefix := strings.Cut(key, "/")
		isUnder := func(domain string) bool { return hasPrefix && strings.HasSuffix("."+prefix, "."+domain) }
		tracks := slices.Contains(trackingLabels, key) || slices.ContainsFunc(trackingDomains, isUnder)
		if !tracks && !isUnder(v1alpha1.GroupVersion.Group) {
			labels[key] = value
		}
	}
	return labels
}

// Labels returns those of a Pod that is made from a template and inherits some. An agent's labels win over its
// workflow's own labels, and Belay's win over both.
func Labels(template corev1.PodTemplateSpec, inherited map[string]string) map[string]string {
	labels := maps.Clone(template.Labels)
	own := OwnLabels(inherited)
	for key, value := range inherited {
		_, isUsers := own[key]
		_, taken := labels[key]
		if !isUsers || !taken {
			labels[key] = value
		}
	}
	return labels
}
