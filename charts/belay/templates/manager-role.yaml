{{- /* The rules come from the markers in the Go code, by way of config/rbac/role.yaml. */}}
{{- $rules := (.Files.Get "files/role.yaml" | fromYaml).rules }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-manager
rules:
  {{- toYaml $rules | nindent 2 }}
{{- if .Values.namespaces }}
---
# A RoleBinding cannot grant rights on resources that have no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-manager-cluster
rules:
{{- range $rule := $rules }}
{{- range $rule.resources }}
{{- if has . (list "tokenreviews" "subjectaccessreviews" "storageclasses" "runtimeclasses" "nodes" "leases" "namespaces") }}
- {{ merge (dict "resources" (list .)) $rule | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
