apiVersion: v1
kind: Service
metadata:
  name: kueue-webhook-service
  labels: {app.kubernetes.io/component: webhook-service}
spec:
  selector: {control-plane: controller-manager}
  type: ClusterIP
  ports:
    - {port: 443, targetPort: 9443}
---
apiVersion: v1
kind: Service
metadata:
  name: kueue-controller-manager-metrics-service
  labels: {app.kubernetes.io/component: metrics-service}
spec:
  selector: {control-plane: controller-manager}
  type: ClusterIP
  ports:
    - {name: https, port: 8443, targetPort: 8443}
