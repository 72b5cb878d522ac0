{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- set (include "nodelife.metadata" . | fromYaml) "name" (include "nodelife.account" .) | toYaml | nindent 2 }}
  {{- with .Values.azure.workloadIdentity }}
  {{- if .clientId }}
  annotations:
    azure.workload.identity/client-id: {{ .clientId | quote }}
    {{- if .tenantId }}
    azure.workload.identity/tenant-id: {{ .tenantId | quote }}
    {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
