# Stands in for an operator's own workload.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cloud-controller-manager
  namespace: kube-system
spec:
  selector:
    matchLabels: {component: cloud-controller-manager}
  template:
    metadata:
      labels: {component: cloud-controller-manager}
    spec:
      hostNetwork: true
      serviceAccountName: cloud-controller-manager
      containers:
        - name: cloud-controller-manager
          image: registry.invalid/cloud-controller-manager
          args: [--cloud-provider=azure, "--controllers=*,-cloud-node", --secure-port=10268]
