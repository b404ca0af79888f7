# Kubeflow stops a Notebook that has this annotation, with any value. Its users and its idle culler put a
# time there, and the Notebook then gives its quota back. When they start it again, it waits for quota.
apiVersion: sluice.dev/v1alpha1
kind: JobKind
metadata:
  name: notebooks.kubeflow.org
spec:
  version: v1
  suspend: {path: /metadata/annotations/kubeflow-resource-stopped, held: queued}
  onHold: object.metadata.annotations[?'kubeflow-resource-stopped'].orValue('queued') != 'queued'
  podSets:
    # The pod takes its labels and annotations from the Notebook.
    - {template: /spec/template, podMetadata: /metadata}
  ready: object.status.?readyReplicas.orValue(0) > 0
  controllers: [system:serviceaccount:kubeflow:notebook-controller-service-account]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-notebooks
  labels:
    sluice.dev/aggregate-to-manager: "true"
rules:
  - {apiGroups: [kubeflow.org], resources: [notebooks], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [kubeflow.org], resources: [notebooks/finalizers], verbs: [update]}
