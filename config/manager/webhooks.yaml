# The operator fills these. They name no contents, so that applying them again leaves those alone.
apiVersion: v1
kind: Secret
metadata:
  name: kueue-webhook-server-cert
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kueue-mutating-webhook-configuration
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kueue-validating-webhook-configuration
---
# Its name sorts last, so it sees the work that another webhook has given a queue.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zzzzzzzz-sluice-mutating-webhook-configuration
