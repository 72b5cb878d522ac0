apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodelife
  namespace: kube-system
spec:
  selector:
    matchLabels:
      nodelife.io/metrics: "true"
  podMetricsEndpoints:
    - port: nodelife
      path: /metrics
