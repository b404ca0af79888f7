apiVersion: apps/v1
kind: Deployment
metadata:
  name: kueue-dashboard
  namespace: kueue-system
  labels:
    app.kubernetes.io/component: dashboard
spec:
  selector:
    matchLabels: {sluice.dev/dashboard: "true"}
  template:
    metadata:
      labels: {sluice.dev/dashboard: "true"}
    spec:
      serviceAccountName: kueue-dashboard
      # It has no state, and so nothing to finish.
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dashboard
          image: sluice
          imagePullPolicy: IfNotPresent
          command: [/sluice, dashboard, --team, --behind-proxy, "--listen=0.0.0.0:8080"]
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: kueue-dashboard
  namespace: kueue-system
spec:
  selector: {sluice.dev/dashboard: "true"}
  ports:
    - {name: http, port: 80, targetPort: 8080}
