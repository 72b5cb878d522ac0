# Lets `nodelife explain` show what a Node still holds.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodelife-explain
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodelife-explain
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodelife-explain}
subjects:
  - {kind: ServiceAccount, name: nodelife, namespace: kube-system}
