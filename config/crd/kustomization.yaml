apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../charts/sluice/files/crd
# Deleting a CRD deletes every object of its kind, so no tool is to prune one.
commonAnnotations:
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
  helm.sh/resource-policy: keep
  kustomize.toolkit.fluxcd.io/prune: disabled
