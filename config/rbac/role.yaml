---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-manager
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - list
- apiGroups:
  - ""
  resourceNames:
  - kube-system
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - nodes
  - secrets
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  - pods
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - create
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - delete
  - list
  - watch
- apiGroups:
  - belay.dev
  resources:
  - agentmodels
  verbs:
  - list
  - watch
- apiGroups:
  - belay.dev
  resources:
  - agentmodels/status
  - agenttasks/finalizers
  - agenttasks/status
  - agentworkflows/finalizers
  - agentworkflows/status
  - agentworkflowtemplates/status
  - backgroundjobs/finalizers
  - backgroundjobs/status
  verbs:
  - update
- apiGroups:
  - belay.dev
  resources:
  - agenttasks
  - agentworkflows
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - belay.dev
  resources:
  - agentworkflowtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - belay.dev
  resources:
  - backgroundjobs
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
