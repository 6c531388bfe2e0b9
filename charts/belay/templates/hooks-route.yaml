{{- if ((.Values.hooks).httpRoute).enabled }}
{{- if not .Values.hooks.httpRoute.parentRefs }}
{{- fail "hooks.httpRoute is enabled, so name its Gateway in hooks.httpRoute.parentRefs" }}
{{- end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "belay.metadata" (list $ "belay-hooks") | nindent 2 }}
spec:
  parentRefs:
  {{- toYaml .Values.hooks.httpRoute.parentRefs | nindent 2 }}
  {{- with .Values.hooks.host }}
  hostnames: [{{ quote . }}]
  {{- end }}
  rules:
  - matches:
    - path: {type: PathPrefix, value: /hooks}
    backendRefs:
    - {group: "", kind: Service, name: belay-hooks, port: 80, weight: 1}
{{- end }}
