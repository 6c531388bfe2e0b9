# Generated from charts/belay/templates/manager-rbac.yaml by make generate. DO NOT EDIT.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: belay-manager
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: belay-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: belay-manager}
subjects:
- kind: ServiceAccount
  name: belay-manager
  namespace: belay-system
---
# The gateway's certificate authority, and leader election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: belay-manager-home
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
rules:
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [belay-gateway-ca], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: belay-manager-home
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: belay-manager-home}
subjects:
- kind: ServiceAccount
  name: belay-manager
  namespace: belay-system
