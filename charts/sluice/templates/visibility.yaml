{{- if .Values.visibility.enabled }}
{{- $prefix := include "sluice.prefix" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" (list . "visibility-server") | nindent 2 }}
    app.kubernetes.io/component: visibility-service
spec:
  selector:
    {{- include "sluice.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: 8082}
{{- range list "v1beta1" "v1beta2" }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: {{ . }}.visibility.kueue.x-k8s.io
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
  {{- if $.Values.enableCertManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $prefix }}-visibility-server-cert
  {{- end }}
spec:
  group: visibility.kueue.x-k8s.io
  version: {{ . }}
  groupPriorityMinimum: 100
  versionPriority: 100
  {{- if not $.Values.enableCertManager }}
  insecureSkipTLSVerify: true
  {{- end }}
  service: {namespace: {{ quote $.Release.Namespace }}, name: {{ $prefix }}-visibility-server}
{{- end }}
{{- if .Values.enableVisibilityAuthReaderRoleBinding }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $prefix }}-visibility-server-auth-reader
  namespace: kube-system
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ $prefix }}-controller-manager}
{{- end }}
{{- end }}
