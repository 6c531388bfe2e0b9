package pods

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// apply carries the user's settings over to the Pod.
func (p *pod) apply(o Options) error {
	s := o.Settings
	p.Spec.ImagePullSecrets, p.Spec.ServiceAccountName = s.ImagePullSecrets, s.ServiceAccountName
	p.Spec.PriorityClassName = s.PriorityClassName
	p.Spec.NodeSelector, p.Spec.Tolerations = s.NodeSelector, s.Tolerations
	if s.RuntimeClassName != "" {
		p.Spec.RuntimeClassName = &s.RuntimeClassName
	}
	if s.NodeAffinity != nil {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: s.NodeAffinity}
	}
	maps.Copy(p.Annotations, s.Annotations)
	return errors.Join(p.applyLabels(s.Labels), p.applyEnv(o), p.applyMounts(s.Mounts), p.applyResources(s.Resources))
}

func (p *pod) applyLabels(labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") {
			return fmt.Errorf("labels: %.80q has the prefix of Belay's own labels; use another", key)
		}
		p.Labels[key] = labels[key]
	}
	return nil
}

func (p *pod) applyEnv(o Options) error {
	p.main.EnvFrom = o.Settings.EnvFrom
	p.setEnv("HOME", homeDir)
	secret := slices.Clone(o.SecretVars)
	for _, v := range o.Settings.Env {
		switch {
		case strings.HasPrefix(v.Name, "BELAY_"):
			return fmt.Errorf("env: %q has the prefix of Belay's own variables; use another", v.Name)
		case v.ValueFrom == nil:
			p.setEnv(v.Name, string(v.Value))
			continue
		case v.Value != "":
			return fmt.Errorf("env: %q has both value and valueFrom; set one", v.Name)
		case v.ValueFrom.SecretKeyRef != nil:
			secret = append(secret, v.Name)
		}
		p.addEnv(corev1.EnvVar{Name: v.Name, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: v.ValueFrom.SecretKeyRef, ConfigMapKeyRef: v.ValueFrom.ConfigMapKeyRef}})
	}
	for _, server := range o.MCPServers {
		for _, header := range server.Headers {
			ref := header.SecretKeyRef
			if ref != nil {
				selector := &corev1.SecretKeySelector{Key: ref.Key}
				selector.Name = ref.Name
				name := protocol.HeaderVar(ref.Name, ref.Key)
				p.addEnv(corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}})
				secret = append(secret, name)
			}
		}
	}
	p.setList(protocol.EnvSecretVars, secret)
	return nil
}

func (p *pod) applyMounts(mounts []v1alpha1.Mount) error {
	var secret []string
	for i, m := range mounts {
		dir := path.Clean(m.Path)
		if slices.Contains([]string{"/", "/tmp", "/home", homeDir}, dir) ||
			strings.HasPrefix(dir+"/", protocol.WorkspaceDir+"/") || strings.HasPrefix(dir+"/", "/belay/") {
			return fmt.Errorf("mounts: Belay uses %q itself; choose a path outside %s and /belay, such as /etc/agent",
				m.Path, protocol.WorkspaceDir)
		}
		source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: m.Secret}}
		if m.Secret != "" {
			secret = append(secret, dir)
		} else {
			source = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
				Name: m.ConfigMap}}
		}
		p.mount(fmt.Sprintf("mount-%d", i), dir, source).ReadOnly = true
	}
	p.setList(protocol.EnvSecretDirs, secret)
	return nil
}

func (p *pod) setList(name string, items []string) {
	if len(items) > 0 {
		slices.Sort(items)
		p.setEnv(name, strings.Join(slices.Compact(items), "\n"))
	}
}

var defaultRequests = corev1.ResourceList{
	corev1.ResourceCPU:    resource.MustParse("10m"),
	corev1.ResourceMemory: resource.MustParse("64Mi"),
}

func (p *pod) applyResources(r v1alpha1.Resources) error {
	requests, err := quantities("resources.requests", r.Requests)
	if err != nil {
		return err
	}
	limits, err := quantities("resources.limits", r.Limits)
	if err != nil {
		return err
	}
	for name, request := range defaultRequests {
		_, requested := requests[name]
		_, limited := limits[name]
		if !requested && !limited {
			requests[name] = request
		}
	}
	p.main.Resources = corev1.ResourceRequirements{Requests: requests, Limits: limits}
	return nil
}

// basic drops devices and huge pages from a list of resources.
func basic(all map[string]v1alpha1.Text) map[string]v1alpha1.Text {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(name string, _ v1alpha1.Text) bool { return !isBasic(name) })
	return kept
}

func isBasic(resourceName string) bool {
	return resourceName == "cpu" || resourceName == "memory" || resourceName == "ephemeral-storage"
}

func quantities(field string, texts map[string]v1alpha1.Text) (corev1.ResourceList, error) {
	list := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		q, err := quantity(field+"."+name, texts[name])
		if err != nil {
			return nil, err
		}
		list[corev1.ResourceName(name)] = q
	}
	return list, nil
}

// modest keeps out negative numbers, and exponents that would take the parser hours.
var modest = regexp.MustCompile(`^[0-9.]{1,24}([a-zA-Z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

func quantity(field string, text v1alpha1.Text) (resource.Quantity, error) {
	if modest.MatchString(string(text)) {
		q, err := resource.ParseQuantity(string(text))
		if err == nil {
			return q, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%s: %.40q is not a quantity; write one such as 500m, 2 or 1Gi", field, text)
}

// Claim returns the claim for a workspace.
func Claim(w v1alpha1.Workspace) (corev1.PersistentVolumeClaimSpec, error) {
	size, err := quantity("workspace.size", cmp.Or(v1alpha1.Text(w.Size), "10Gi"))
	if err == nil && size.CmpInt64(1<<20) < 0 {
		err = fmt.Errorf("workspace.size: %q is less than 1Mi; give it a unit, as in 10Gi", w.Size)
	}
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{cmp.Or(w.AccessMode, corev1.ReadWriteOnce)},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
	}
	if w.StorageClassName != "" {
		spec.StorageClassName = &w.StorageClassName
	}
	return spec, err
}
