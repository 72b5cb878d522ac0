{{/* Short enough for a CronJob's name, and for a Job's with "-withdraw" added. */}}
{{- define "nodelife.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-nodelife" .Release.Name) (contains "nodelife" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "nodelife.account" -}}
{{- .Values.serviceAccount.name | default (include "nodelife.name" .) -}}
{{- end }}

{{- define "nodelife.selector" -}}
app.kubernetes.io/name: nodelife
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodelife.labels" -}}
{{ include "nodelife.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object that has the release's name, in the release's namespace. */}}
{{- define "nodelife.metadata" -}}
name: {{ include "nodelife.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nodelife.labels" . | nindent 2 }}
{{- end }}
