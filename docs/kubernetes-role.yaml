# All the rights that `ocdock --kube` needs. Apply it to one namespace, and bind it to whoever runs ocdock.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ocdock
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
  # Variables, logins, files and output pass through these.
  - apiGroups: [""]
    resources: [pods/attach, pods/exec, pods/portforward]
    verbs: [create, get]
  # One Job owns a run's pods, and takes them along if ocdock is killed.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, patch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, delete]
