# No readiness probe: a watch of ours that is out of sync says nothing about the cloud-controller-manager.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cloud-controller-manager
  labels:
    nodelife.io/workload: "true"
spec:
  template:
    metadata:
      labels:
        nodelife.io/metrics: "true"
      annotations:
        kubectl.kubernetes.io/default-container: cloud-controller-manager
    spec:
      volumes:
        - name: nodelife-azure
          hostPath: {path: /etc/kubernetes/azure.json, type: File}
        - name: nodelife-token
          secret: {secretName: nodelife-token}
      containers:
        - name: nodelife
          image: registry.invalid/nodelife:0.1.0
          args:
            - run
            - --dry-run
            - --listen=:10289
            - --log-format=json
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 256Mi}
          ports:
            - {name: nodelife, containerPort: 10289} # On the host's network, clear of Kubernetes' and Azure's own ports.
          livenessProbe:
            httpGet: {path: /healthz, port: nodelife}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          securityContext:
            runAsUser: 0 # Only root may read the host's azure.json.
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: nodelife-azure, mountPath: /etc/kubernetes/azure.json, readOnly: true}
            # In place of the pod's own token, which is the cloud-controller-manager's.
            - {name: nodelife-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
