{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $name := printf "%s-agent" (include "nodelife.name" .) }}
{{- $selector := merge (dict "app.kubernetes.io/name" "nodelife-agent") (include "nodelife.selector" . | fromYaml) }}
{{- $metadata := merge (dict "name" $name "labels" (deepCopy $selector)) (include "nodelife.metadata" . | fromYaml) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{ include "nodelife.grant" (list . "agent" "" $name) }}
  - {apiGroups: [""], resources: [nodes/status], verbs: [get, patch]}
{{- if .Values.admissionPolicy.enabled }}
{{ include "nodelife.policy" (list . "agent-policy.yaml" $name $name) }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- $unmeshed := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" }}
        {{- merge (deepCopy $metadata.labels) $unmeshed (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        linkerd.io/inject: disabled # The metadata service takes no request through a proxy.
    spec:
      serviceAccountName: {{ $name }}
      hostNetwork: {{ $agent.hostNetwork }}
      {{- include "nodelife.podBasics" (merge (pick .Values "imagePullSecrets") $agent) | trim | nindent 6 }}
      containers:
        - {{ include "nodelife.container" . | indent 10 | trim }}
          resources: {{ $agent.resources | default dict | toJson }}
          args:
            - agent
            - --listen=:{{ $agent.port }}
            - --log-format=json
            {{- with $agent.metadataUrl }}
            - {{ printf "--metadata-url=%s" . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $agent.port }}}
            initialDelaySeconds: 15
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $agent.port }}}
            periodSeconds: 30
            timeoutSeconds: 5
{{- end }}
