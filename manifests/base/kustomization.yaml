# The identity that every way of running shares, and its limits.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service-account.yaml
  - rbac-read.yaml
  - rbac-act.yaml
  - admission-policy.yaml
labels:
  - pairs:
      app.kubernetes.io/name: nodelife
