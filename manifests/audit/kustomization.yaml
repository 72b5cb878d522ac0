# One replica in dry run, with no right to write. This is the form for AKS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../deployment
  - rbac-explain.yaml
patches:
  - target: {name: nodelife-act}
    patch: &remove |-
      {apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}
  - target: {kind: "ValidatingAdmissionPolicy.*|PodDisruptionBudget"}
    patch: *remove
  - target: {kind: Deployment}
    patch: |-
      - {op: replace, path: /spec/replicas, value: 1}
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: --dry-run}
# components:
#   - ../workload-identity # In place of the Secret nodelife-azure.
