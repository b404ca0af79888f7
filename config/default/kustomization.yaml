apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crd
  - ../rbac
  - ../manager
  - ../../charts/sluice/files/flow-control
# components:
#   - ../components/dashboard
#   - ../components/visibility
labels:
  - pairs:
      app.kubernetes.io/name: kueue
      control-plane: controller-manager
images:
  # Where you have pushed the image that `make image` builds.
  - name: sluice
    newName: sluice
    newTag: 0.1.0
