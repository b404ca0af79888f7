# Serves the visibility API. The flag and the APIServices belong together. See docs/administer/visibility.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - api.yaml
  - rbac.yaml
patches:
  - target: {kind: Deployment, name: kueue-controller-manager}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --visibility}
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: visibility, containerPort: 8082}}
