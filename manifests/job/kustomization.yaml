apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - job.yaml
# components:
#   - ../workload-identity # In place of the Secret nodelife-azure.
#   - ../live # Ends the dry run.
