{{- if .Values.enableCertManager }}
{{- $prefix := include "sluice.prefix" . }}
{{- $all := list
  (dict "name" "serving-cert" "service" "webhook-service" "secret" "webhook-server-cert")
  (dict "name" "metrics-cert" "service" "controller-manager-metrics-service" "secret" "metrics-server-cert") }}
{{- if .Values.visibility.enabled }}
{{- $all = append $all (dict "name" "visibility-server-cert" "service" "visibility-server" "secret" "visibility-server-cert") }}
{{- end }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "sluice.metadata" (list . "selfsigned-issuer") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- range $all }}
{{- $host := printf "%s-%s.%s.svc" $prefix .service $.Release.Namespace }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "sluice.metadata" (list $ .name) | nindent 2 }}
spec:
  secretName: {{ $prefix }}-{{ .secret }}
  dnsNames: {{ list $host (print $host "." $.Values.kubernetesClusterDomain) | toJson }}
  issuerRef: {{ $.Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" (print $prefix "-selfsigned-issuer")) | toJson }}
{{- end }}
{{- end }}
