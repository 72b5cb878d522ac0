{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "nodelife.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "nodelife.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
    - ports: [{port: 443}, {port: 6443}] # Azure and the API server.
    {{- if .Values.knock.enabled }}
    - ports: [{port: {{ .Values.knock.port }}}]
    {{- end }}
    {{- if ne (include "nodelife.identity" .) "workloadIdentity" }}
    - to: [{ipBlock: {cidr: 169.254.169.254/32}}] # A managed identity's tokens.
      ports: [{port: 80}]
    {{- end }}
    {{- with .Values.networkPolicy.extraEgress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
