# Generated from charts/belay/templates/hooks-route.yaml by make generate. DO NOT EDIT.
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: belay-hooks
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  parentRefs:
  - name: gateway
  hostnames: ["belay.example.com"]
  rules:
  - matches:
    - path: {type: PathPrefix, value: /hooks}
    backendRefs:
    - {group: "", kind: Service, name: belay-hooks, port: 80, weight: 1}
