# Confines each agent to one condition of the Node that it runs on. The chart adds the names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes/status], operations: [UPDATE]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == 'THE-SERVICE-ACCOUNT'
  variables:
    # Each of these lists has two items: before the write, and after it.
    - name: sides
      expression: "[dyn(oldObject), dyn(object)]"
    - name: statuses
      expression: variables.sides.map(side, side.?status.orValue({}))
    - name: otherConditions
      expression: >-
        variables.statuses.map(side, side.?conditions.orValue([]).filter(c, c.type != 'AzureScheduledEvent'))
  validations:
    # A pod's token names the pod's Node. Any other token of this ServiceAccount names none, and can write nothing.
    - message: the agent may write only to the Node that it runs on
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: the agent may change only the condition AzureScheduledEvent
      expression: >-
        variables.otherConditions[0] == variables.otherConditions[1] &&
        variables.statuses.all(side, side.all(key,
          key == 'conditions' || variables.statuses[0][?key] == variables.statuses[1][?key])) &&
        ['labels', 'annotations', 'finalizers', 'ownerReferences', 'generateName'].all(key,
          variables.sides[0].metadata[?key] == variables.sides[1].metadata[?key])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
spec:
  validationActions: [Deny]
