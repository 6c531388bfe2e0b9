{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (include "belay.keep" $ | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
