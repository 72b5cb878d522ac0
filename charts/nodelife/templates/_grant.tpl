{{/*
A binding and its role, up to the role's `rules:`, which the caller goes on to list.
Takes the chart's context, a suffix for the name, and a namespace. An empty namespace means the whole cluster.
A fourth argument names a ServiceAccount other than the controller's.
*/}}
{{- define "nodelife.grant" -}}
{{- $chart := index . 0 }}
{{- $account := ternary (last .) (include "nodelife.account" $chart) (eq (len .) 4) }}
{{- $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (printf "%s-%s" (include "nodelife.name" $chart) (index . 1)) "labels" (include "nodelife.labels" $chart | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account | quote }}, namespace: {{ $chart.Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
{{- end }}
