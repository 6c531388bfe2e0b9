# Generated from charts/belay/templates/service-monitor.yaml by make generate. DO NOT EDIT.
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: belay
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: belay
  endpoints:
  - port: metrics
    # Keeps a metric's own namespace label, which names the work's namespace and not the manager's.
    honorLabels: true
