# Opt-in: these need the Prometheus operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pod-monitor.yaml
  - alerts.yaml
