# Microsoft's webhook then gives the pod a token and the AZURE_* variables, and no azure.json is needed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ServiceAccount, name: nodelife}
    patch: |-
      - op: add
        path: /metadata/annotations
        value: {azure.workload.identity/client-id: YOUR-CLIENT-ID}
  - target: {kind: Deployment|Job, name: nodelife}
    patch: |-
      - {op: add, path: /spec/template/metadata/labels/azure.workload.identity~1use, value: "true"}
  - target: {kind: CronJob, name: nodelife}
    patch: |-
      - {op: add, path: /spec/jobTemplate/spec/template/metadata/labels/azure.workload.identity~1use, value: "true"}
