apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kueue-system
resources:
  - deployment.yaml
  - services.yaml
  - webhooks.yaml
configMapGenerator:
  - name: kueue-manager-config
    files: [controller_manager_config.yaml]
    options: {disableNameSuffixHash: true}
# The pod template gets a copy of the settings, so that a change of them rolls the pods.
replacements:
  - source: {kind: ConfigMap, name: kueue-manager-config, fieldPath: "data.[controller_manager_config.yaml]"}
    targets:
      - select: {kind: Deployment, name: kueue-controller-manager}
        fieldPaths: ["spec.template.metadata.annotations.[sluice.dev/configuration]"]
        options: {create: true}
