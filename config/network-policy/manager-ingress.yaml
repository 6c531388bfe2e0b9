# Generated from charts/belay/templates/manager-ingress.yaml by make generate. DO NOT EDIT.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: belay-manager
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: belay
      app.kubernetes.io/component: manager
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: gateway}]
  - ports: [{port: metrics}]
    from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: "monitoring"}
  - ports: [{port: hooks}]
