apiVersion: v1
kind: Service
metadata:
  name: kueue-visibility-server
  namespace: kueue-system
  labels: {app.kubernetes.io/component: visibility-service}
spec:
  selector: {control-plane: controller-manager}
  ports:
    - {name: https, port: 443, targetPort: 8082}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.visibility.kueue.x-k8s.io
spec:
  group: visibility.kueue.x-k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: kueue-system, name: kueue-visibility-server}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta2.visibility.kueue.x-k8s.io
spec:
  group: visibility.kueue.x-k8s.io
  version: v1beta2
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: kueue-system, name: kueue-visibility-server}
