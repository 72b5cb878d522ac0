# Ties the deletion of a pod or a VolumeAttachment to the state of its Node. A policy cannot look one Node up, so every
# Node is a parameter in turn, and only the one with the right name can object. Where that Node is gone, none does.
# An eviction does not say where its pod runs, so only disruption budgets limit those. The chart adds the names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  failurePolicy: Ignore # Parameters are loaded before the user is compared, so a failure would stop everyone.
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [storage.k8s.io], apiVersions: [v1], resources: [volumeattachments], operations: [DELETE]}
  matchConditions:
    - name: is-nodelife
      expression: request.userInfo.username == 'THE-SERVICE-ACCOUNT'
    - name: is-its-node
      expression: params.metadata.name == oldObject.spec.?nodeName.orValue('')
  validations:
    - message: nodelife may not delete a pod of a Ready Node that is neither cordoned nor leaving
      expression: >-
        request.resource.resource != 'pods' ||
        !params.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True') ||
        params.spec.?unschedulable.orValue(false) ||
        params.spec.?taints.orValue([]).exists(t, t.key == 'nodelife.io/leaving')
    - message: nodelife may delete a VolumeAttachment only when its Node is gone
      expression: request.resource.resource != 'volumeattachments'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
spec:
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
