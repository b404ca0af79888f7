# The dashboard for a team. Put an Ingress or a proxy that serves HTTPS in front of it. See docs/administer/dashboard.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - deployment.yaml
  - ../../../charts/sluice/files/dashboard
