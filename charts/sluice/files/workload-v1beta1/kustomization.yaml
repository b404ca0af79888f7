apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: crd.yaml
  # The patch above drops this null, which has kubectl remove a URL that --webhook-url left.
  - target: {kind: CustomResourceDefinition, name: workloads.kueue.x-k8s.io}
    patch: '[{"op": "add", "path": "/spec/conversion/webhook/clientConfig/url", "value": null}]'
