apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "belay.metadata" (list $ "belay-manager") | nindent 2 }}
---
{{- $everywhere := ternary "belay-manager" "belay-manager-cluster" (empty .Values.namespaces) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $everywhere }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $everywhere }}}
{{ include "belay.managerSubjects" . }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: belay-manager
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: belay-manager}
{{ include "belay.managerSubjects" $ }}
{{- end }}
---
# The gateway's certificate authority, and leader election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "belay.metadata" (list $ "belay-manager-home") | nindent 2 }}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [belay-gateway-ca], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "belay.metadata" (list $ "belay-manager-home") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: belay-manager-home}
{{ include "belay.managerSubjects" . }}
