# Serves Workloads as v1beta1 too, at the cost of a webhook call for each write. See docs/reference/compatibility.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../../../charts/sluice/files/workload-v1beta1
