{{- if and .Values.admissionPolicy.enabled (ne .Values.role "audit") }}
{{- $name := include "nodelife.name" . }}
{{- $account := include "nodelife.account" . }}
{{ include "nodelife.policy" (list . "admission-policy.yaml" $name $account) }}
{{- if .Values.admissionPolicy.checkNodeOfPod }}
{{ include "nodelife.policy" (list . "node-of-pod-policy.yaml" (printf "%s-node-of-pod" $name) $account) }}
{{- end }}
{{- end }}
