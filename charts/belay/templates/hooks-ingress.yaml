{{- if ((.Values.hooks).ingress).enabled }}
{{- $ingress := .Values.hooks.ingress }}
{{- $host := required "hooks.ingress is enabled, so set hooks.host" .Values.hooks.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "belay.metadata" (list $ "belay-hooks") | nindent 2 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecretName }}
  tls:
  - hosts: [{{ quote $host }}]
    secretName: {{ quote . }}
  {{- end }}
  rules:
  - host: {{ quote $host }}
    http:
      paths:
      - path: /hooks
        pathType: Prefix
        backend:
          service: {name: belay-hooks, port: {number: 80}}
{{- end }}
