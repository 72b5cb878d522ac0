apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodelife
  namespace: kube-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nodelife
