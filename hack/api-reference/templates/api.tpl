{{- define "rules" -}}
{{- $rules := list -}}
{{- range . -}}
  {{- if not (or (hasPrefix "Optional" .) (hasPrefix "Required" .) (hasPrefix "Type" .) (hasPrefix "MinLength" .)) -}}
    {{- $rules = append $rules (regexReplaceAll "^Pattern: `?(.*?)`?$" . "Pattern: `${1}`" | replace "|" "\\|") -}}
  {{- end -}}
{{- end -}}
{{- join "<br>" $rules -}}
{{- end -}}

{{- define "gvList" -}}
{{- range . -}}
<!-- Generated from api/v1alpha1 by make generate. DO NOT EDIT. -->
# API reference

The kinds of `{{ .GroupVersionString }}` are {{ $gv := . }}{{ range $i, $kind := .SortedKinds }}{{ if $i }}, {{ end }}{{ $gv.TypeForKind $kind | markdownRenderTypeLink }}{{ end }}.
`kubectl explain` prints the same text. A field in **bold** is required.
{{ range .SortedTypes }}
{{- if and (markdownShouldRenderType .) (not (has .Name (list "Work" "Controls" "Progress" "Observed" "PodSettings"))) }}
## {{ .Name }}

{{ .Doc }}
{{ if .Members }}
| Field | Type | Description | Rules |
|---|---|---|---|
{{- range .Members }}{{ if not (has .Name (list "apiVersion" "kind" "metadata")) }}
| {{ if hasKey (toJson .Markers | fromJson | default dict) "optional" }}`{{ .Name }}`{{ else }}**`{{ .Name }}`**{{ end }} | {{ markdownRenderType .Type }} | {{ .Doc | replace "\n" " " | markdownRenderFieldDoc }} | {{ template "rules" .Validation }} |
{{- end }}{{ end }}
{{ else if .Validation }}
{{ template "rules" .Validation }}
{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
