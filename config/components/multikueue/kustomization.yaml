# The rights of a MultiKueue manager. See docs/administer/multikueue.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../../../charts/sluice/files/multikueue
