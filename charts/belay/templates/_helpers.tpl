{{/* The name, namespace and labels of a namespaced object. Takes (list $ NAME). */}}
{{- define "belay.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (index . 0).Release.Namespace }}
labels:
  app.kubernetes.io/name: belay
{{- end }}

{{- define "belay.managerLabels" -}}
app.kubernetes.io/name: belay
app.kubernetes.io/component: manager
{{- end }}

{{- define "belay.managerSubjects" -}}
subjects:
- kind: ServiceAccount
  name: belay-manager
  namespace: {{ .Release.Namespace }}
{{- end }}

{{/* Annotations that stop Helm, Argo CD and Flux from deleting an object that holds users' work. */}}
{{- define "belay.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false,Prune=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
