{{- if .Values.enablePrometheus }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "sluice.metadata" (list . "controller-manager-metrics-monitor") | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics-service
  endpoints:
    - port: https
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig: {{ toJson .Values.metrics.serviceMonitor.tlsConfig }}
---
# Lets Prometheus find the pods behind the Service.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sluice.metadata" (list . "prometheus-k8s") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [endpoints, pods, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sluice.metadata" (list . "prometheus-k8s") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "sluice.prefix" . }}-prometheus-k8s}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .Values.metrics.prometheusNamespace }}, name: prometheus-k8s}
{{- if .Values.metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sluice.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- range (.Files.Get "files/monitoring/alerts.yaml" | fromYaml).groups }}
    - name: {{ .name }}
      rules:
        {{- range .rules }}
        {{- if or (ne .alert "SluiceHasNoStandby") (gt (int $.Values.controllerManager.replicas) 1) }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.metrics.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" (list . "grafana-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  sluice.json: {{ .Files.Get "files/monitoring/grafana-dashboard.json" | toJson }}
{{- end }}
{{- end }}
