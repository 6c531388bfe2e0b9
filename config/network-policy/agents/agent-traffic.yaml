# Generated from charts/belay/templates/agent-traffic.yaml by make generate. DO NOT EDIT.
---
# Belay's Pods accept no connection, and reach only DNS, the gateway and what other policies allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: belay-agents
  namespace: "default"
spec:
  podSelector:
    matchExpressions: [{key: belay.dev/role, operator: Exists}]
  policyTypes: [Ingress, Egress]
  egress:
  - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    to:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
  - ports: [{port: 8443}]
    to:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: "belay-system"}
      podSelector:
        matchLabels:
          app.kubernetes.io/name: belay
          app.kubernetes.io/component: manager
