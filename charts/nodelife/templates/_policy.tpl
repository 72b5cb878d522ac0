{{/*
An admission policy from files/, with its binding, for one of the release's ServiceAccounts.
Takes the chart's context, the file's name, the objects' name and the ServiceAccount's.
*/}}
{{- define "nodelife.policy" -}}
{{- $chart := index . 0 }}
{{- $name := index . 2 }}
{{- $user := printf "system:serviceaccount:%s:%s" $chart.Release.Namespace (index . 3) }}
{{- $text := $chart.Files.Get (printf "files/%s" (index . 1)) | replace "THE-SERVICE-ACCOUNT" $user }}
{{- range regexSplit "(?m)^---" $text -1 }}
{{- $object := fromYaml . }}
{{- $_ := set $object "metadata" (dict "name" $name "labels" (include "nodelife.labels" $chart | fromYaml)) }}
{{- if $object.spec.validationActions }}{{ $_ := set $object.spec "policyName" $name }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
