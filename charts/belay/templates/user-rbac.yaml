# Kubernetes adds view to edit, and edit to admin, so each role holds only what it adds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [belay.dev]
  resources: [agentworkflows, agentworkflowtemplates, agenttasks, backgroundjobs, agentmodels]
  verbs: [get, list, watch]
# The plugin shows the gateway this account's token to read the namespace's transcripts.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [belay-reader]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [belay.dev]
  resources: [agentworkflows, agentworkflowtemplates, agenttasks, backgroundjobs]
  verbs: [create, update, patch, delete, deletecollection]
# With this account's token the plugin reads a workspace's files, which are not redacted, and sends input files.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [belay-files]
  verbs: [create]
---
# Whoever writes an AgentModel chooses where its key is sent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [belay.dev]
  resources: [agentmodels]
  verbs: [create, update, patch, delete, deletecollection]
# One can bind only a role whose rights one has, and these are the rest of belay-approver's. They make nobody an approver.
- apiGroups: [belay.dev]
  resources: [agenttasks]
  verbs: [answer]
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [belay-evidence]
  verbs: [create]
---
# Lets the plugin reach the gateway through the API server. The gateway asks for a token of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "belay.metadata" (list $ "belay-gateway-proxy") | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [services/proxy]
  resourceNames: ["https:belay-gateway:443"]
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "belay.metadata" (list $ "belay-gateway-proxy") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: belay-gateway-proxy}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
