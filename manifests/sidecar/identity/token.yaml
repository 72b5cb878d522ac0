# A pod has one ServiceAccount, and a static pod has none. Kubernetes fills this Secret with a token of our own.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: nodelife-token
  namespace: kube-system
  annotations:
    kubernetes.io/service-account.name: nodelife
