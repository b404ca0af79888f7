apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" (list . "webhook-service") | nindent 2 }}
    app.kubernetes.io/component: webhook-service
spec:
  selector:
    {{- include "sluice.selector" . | nindent 4 }}
  {{- with .Values.webhookService }}
  type: {{ .type }}
  ports: {{ toJson .ports }}
  {{- if .ipDualStack.enabled }}
  ipFamilies: {{ toJson .ipDualStack.ipFamilies }}
  ipFamilyPolicy: {{ .ipDualStack.ipFamilyPolicy }}
  {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" (list . "controller-manager-metrics-service") | nindent 2 }}
    app.kubernetes.io/component: metrics-service
    {{- with .Values.metricsService.labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .Values.metricsService.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector:
    {{- include "sluice.selector" . | nindent 4 }}
  type: {{ .Values.metricsService.type }}
  ports: {{ toJson .Values.metricsService.ports }}
