# Outside AKS: copies Azure's notices to each Node, for the controller to drain on. Apply it beside any other folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - agent.yaml
images:
  - name: registry.invalid/nodelife
    newName: registry.invalid/nodelife # Yours goes here.
