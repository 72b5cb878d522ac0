{{/* Where any pod of the chart runs, and as whom. Takes the values that hold these fields. */}}
{{- define "nodelife.podBasics" -}}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "imagePullSecrets" }}
{{- with get $ $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What all containers of the chart share. */}}
{{- define "nodelife.container" -}}
{{- $image := .Values.image -}}
name: nodelife
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion | toString) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError # `kubectl describe pod` then shows why it could not start.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The controller's pod, for a Deployment or a CronJob. */}}
{{- define "nodelife.pod" -}}
{{- $serves := eq .Values.kind "Deployment" }}
{{- $identity := include "nodelife.identity" . }}
{{- $azure := .Values.azure }}
{{- $settings := include "nodelife.settings" . | fromYaml -}}
metadata:
  {{- $labels := include "nodelife.labels" . | fromYaml }}
  {{- if $serves }}{{ $_ := set $labels "nodelife.io/metrics" "true" }}{{ end }}
  {{- if eq $identity "workloadIdentity" }}{{ $_ := set $labels "azure.workload.identity/use" "true" }}{{ end }}
  {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
  {{- $unmeshed := dict }}
  {{- /* A mesh's proxy accepts every connection itself, so no knock may pass through one. */}}
  {{- if .Values.knock.enabled }}
  {{- range list "traffic.sidecar.istio.io/excludeOutboundPorts" "config.linkerd.io/skip-outbound-ports" }}
  {{- $ports := append (splitList "," (get $annotations .)) (toString $.Values.knock.port) }}
  {{- $_ := set $annotations . ($ports | compact | uniq | join ",") }}
  {{- end }}
  {{- /* Istio's ambient mode cannot leave a port out. */}}
  {{- $unmeshed = dict "istio.io/dataplane-mode" "none" }}
  {{- end }}
  labels:
    {{- merge $labels (.Values.podLabels | default dict) $unmeshed | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "nodelife.account" . | quote }}
  {{- include "nodelife.placement" . | trim | nindent 2 }}
  {{- if not $serves }}
  restartPolicy: Never
  {{- end }}
  {{- if or (ne $identity "workloadIdentity") .Values.extraVolumes }}
  volumes:
    {{- if eq $identity "hostPath" }}
    - name: azure
      hostPath: {path: {{ $azure.hostPath | quote }}, type: File}
    {{- else if eq $identity "secret" }}
    - name: azure
      secret: {secretName: {{ $azure.secret.name | quote }}}
    {{- end }}
    {{- with .Values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- end }}
  containers:
    - {{ include "nodelife.container" . | indent 6 | trim }}
        {{- if and (eq $identity "hostPath") $azure.hostPathNeedsRoot }}
        runAsUser: 0
        runAsNonRoot: false
        {{- end }}
      resources: {{ .Values.resources | default dict | toJson }}
      args:
        - {{ ternary "run" "reconcile" $serves }}
        - --dry-run{{ if not .Values.dryRun }}=false{{ end }}
        {{- if $serves }}
        - --listen=:8080
        - --log-format=json
        {{- end }}
        {{- range $flag, $value := $settings }}
        - --{{ $flag }}{{ if kindIs "string" $value }}={{ $value }}{{ end }}
        {{- end }}
        {{- with .Values.extraArgs }}{{ toYaml . | nindent 8 }}{{ end }}
      env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        {{- range $name, $value := include "nodelife.azureVariables" . | fromYaml }}
        {{- if $value }}
        - {name: {{ $name }}, value: {{ $value | quote }}}
        {{- end }}
        {{- end }}
        # The settings again, so that a command run by `kubectl exec` judges as the controller does.
        {{- range $flag, $value := $settings }}
        - {name: NODELIFE_{{ $flag | upper | replace "-" "_" }}, value: {{ $value | quote }}}
        {{- end }}
        {{- if eq .Values.role "audit" }}
        - {name: NODELIFE_DRY_RUN, value: "true"}
        {{- end }}
        {{- with .Values.extraEnv }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- if or (ne $identity "workloadIdentity") .Values.extraVolumeMounts }}
      volumeMounts:
        {{- if eq $identity "hostPath" }}
        - {name: azure, mountPath: /etc/kubernetes/azure.json, readOnly: true}
        {{- else if eq $identity "secret" }}
        - {name: azure, mountPath: /etc/kubernetes, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- end }}
      {{- if $serves }}
      ports:
        - {name: nodelife, containerPort: 8080}
      livenessProbe:
        httpGet: {path: /healthz, port: nodelife}
        initialDelaySeconds: 15
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: nodelife}
        timeoutSeconds: 5
      {{- end }}
{{- end }}
