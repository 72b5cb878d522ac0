apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodelife
  namespace: kube-system
spec:
  groups:
    - name: nodelife
      rules:
        - alert: NodelifeNoLeader
          expr: absent(nodelife_leader == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No nodelife replica is leading, so Nodes of deleted machines stay.
            runbook: Read the pods' logs, and run `nodelife doctor` to check the right to the leader Lease.
        - alert: NodelifeBlindToAzure
          expr: sum(nodelife_nodes{reason="AzureUnknown"}) > 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Azure gives nodelife no usable answer about silent Nodes.
            runbook: Run `nodelife doctor`. It names the missing role or the failing sign-in.
        - alert: NodelifeContradictedByWitness
          expr: sum(nodelife_nodes{reason=~"Contradicted|WrongID"}) > 0
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: Azure denies machines whose kubelets are renewing.
            runbook: Run `nodelife status`, then `nodelife explain NODE`. Delete no Node by hand on Azure's word.
        - alert: NodelifeNodeUndecided
          expr: max(nodelife_oldest_undecided_seconds) > 1800
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A silent Node has been undecided for over half an hour.
            runbook: Run `nodelife status` to find it, and `nodelife explain NODE` for what it waits for.
        - alert: NodelifeOrphanedMachines
          expr: max(nodelife_orphans) > 0
          for: 1h
          labels: {severity: info}
          annotations:
            summary: Machines in this cluster's pools have no Node.
            runbook: Run `nodelife orphans` for their bootstrap errors, and add `--delete --scale-set NAME` to remove them.
