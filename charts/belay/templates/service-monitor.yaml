{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "belay.metadata" (list $ "belay") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: belay
  endpoints:
  - port: metrics
    # Keeps a metric's own namespace label, which names the work's namespace and not the manager's.
    honorLabels: true
{{- end }}
