{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "belay.metadata" (list $ "belay-manager") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "belay.managerLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: gateway}]
    {{- with .Values.networkPolicy.apiServerCIDRs }}
    from:
    - namespaceSelector: {}
      podSelector:
        matchExpressions: [{key: belay.dev/role, operator: Exists}]
    - podSelector:
        matchLabels:
          {{- include "belay.managerLabels" $ | nindent 10 }}
    {{- range . }}
    - ipBlock: {cidr: {{ quote . }}}
    {{- end }}
    {{- end }}
  - ports: [{port: metrics}]
    from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.networkPolicy.metricsNamespace }}}
  - ports: [{port: hooks}]
    {{- with .Values.networkPolicy.hooksFrom }}
    from:
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
