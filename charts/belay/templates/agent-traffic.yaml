{{- if .Values.networkPolicy.enabled }}
{{- range .Values.networkPolicy.agentNamespaces | default .Values.namespaces }}
---
# Belay's Pods accept no connection, and reach only DNS, the gateway and what other policies allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: belay-agents
  namespace: {{ quote . }}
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
        matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
      podSelector:
        matchLabels:
          {{- include "belay.managerLabels" $ | nindent 10 }}
  {{- with $.Values.networkPolicy.agentEgress }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
