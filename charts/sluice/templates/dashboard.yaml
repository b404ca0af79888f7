{{- if .Values.dashboard.enabled }}
{{- include "sluice.file" (dict "root" . "path" "dashboard/rbac.yaml") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sluice.metadata" (list . "dashboard") | nindent 2 }}
    app.kubernetes.io/component: dashboard
spec:
  selector:
    matchLabels: {sluice.dev/dashboard: "true"}
  template:
    metadata:
      labels: {sluice.dev/dashboard: "true"}
    spec:
      serviceAccountName: {{ include "sluice.prefix" . }}-dashboard
      terminationGracePeriodSeconds: 1
      {{- include "sluice.pod" . | nindent 6 }}
      containers:
        - name: dashboard
          {{- include "sluice.image" . | nindent 10 }}
          command: [/sluice, dashboard, --team, --behind-proxy, "--listen=0.0.0.0:8080"]
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
          securityContext: {{ toJson .Values.controllerManager.manager.containerSecurityContext }}
          resources: {{ toJson .Values.dashboard.resources }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" (list . "dashboard") | nindent 2 }}
spec:
  selector: {sluice.dev/dashboard: "true"}
  ports:
    - {name: http, port: 80, targetPort: 8080}
{{- end }}
