# What acting adds.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodelife-act
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  # The rest is for releasing a Node's pods and disks. Without it, nodelife stops at the taint.
  - apiGroups: [""]
    resources: [nodes/status, pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, delete]
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodelife-act
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodelife-act}
subjects:
  - {kind: ServiceAccount, name: nodelife, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodelife-act
  namespace: default
rules:
  - apiGroups: [""] # Events about Nodes live in this namespace.
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodelife-act
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodelife-act}
subjects:
  - {kind: ServiceAccount, name: nodelife, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodelife-act
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodelife]
    verbs: [get, patch, update]
  - apiGroups: [coordination.k8s.io] # Kubernetes cannot limit this verb by name.
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodelife-act
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodelife-act}
subjects:
  - {kind: ServiceAccount, name: nodelife, namespace: kube-system}
