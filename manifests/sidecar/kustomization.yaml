# A component for the kustomization that holds your cloud-controller-manager. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - identity
images:
  - name: registry.invalid/nodelife
    newName: registry.invalid/nodelife # Yours goes here.
patches:
  - path: add-container.yaml
    target: {group: apps, name: cloud-controller-manager}
