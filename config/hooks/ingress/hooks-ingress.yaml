# Generated from charts/belay/templates/hooks-ingress.yaml by make generate. DO NOT EDIT.
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: belay-hooks
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  tls:
  - hosts: ["belay.example.com"]
    secretName: "belay-hooks-tls"
  rules:
  - host: "belay.example.com"
    http:
      paths:
      - path: /hooks
        pathType: Prefix
        backend:
          service: {name: belay-hooks, port: {number: 80}}
