{{- /* Names and selectors are those of Kueue's chart, so that this chart can upgrade a release of that one. */}}

{{- define "sluice.name" -}}
{{ .Values.nameOverride | default "kueue" }}
{{- end }}

{{- /* What the name of each object starts with. */}}
{{- define "sluice.prefix" -}}
{{- $name := include "sluice.name" . }}
{{- $isNamed := or (contains $name .Release.Name) (eq .Release.Name "sluice") }}
{{- $prefix := .Values.fullnameOverride | default ($isNamed | ternary .Release.Name (print .Release.Name "-" $name)) }}
{{- if gt (len $prefix) 28 }}
{{- fail (printf "%q is too long for the names of Services: set a fullnameOverride of up to 28 characters" $prefix) }}
{{- end }}
{{- $prefix }}
{{- end }}

{{- define "sluice.selector" -}}
app.kubernetes.io/name: {{ include "sluice.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
control-plane: controller-manager
{{- end }}

{{- define "sluice.labels" -}}
{{ include "sluice.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
helm.sh/chart: sluice-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- /* The metadata of an object in the release's namespace, from the list: the root, the rest of its name. */}}
{{- define "sluice.metadata" -}}
{{- $root := first . -}}
name: {{ include "sluice.prefix" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "sluice.labels" $root | nindent 2 }}
{{- end }}

{{- define "sluice.image" -}}
{{- $image := .Values.controllerManager.manager.image }}
{{- if eq (base $image.repository) "kueue" }}
{{- fail "controllerManager.manager.image.repository names Kueue's image: set it and the tag to Sluice's" }}
{{- end -}}
image: {{ printf "%s:%v" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{- /* The fields that the pods of the operator and of the dashboard have in common. */}}
{{- define "sluice.pod" -}}
securityContext: {{ toJson .Values.controllerManager.manager.podSecurityContext }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values.controllerManager $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
