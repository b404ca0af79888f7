{{- /* The Configuration file, with the names of this release's objects in it. */}}
{{- define "sluice.configuration" -}}
{{- $config := .Values.managerConfig.controllerManagerConfigYaml | default "" | fromYaml }}
{{- if ne ($config.kind | default "") "Configuration" }}
{{- fail (print "managerConfig.controllerManagerConfigYaml must hold a whole file of the kind Configuration. " ($config.Error | default "")) }}
{{- end }}
{{- if not (dig "leaderElection" "leaderElect" true $config) }}
{{- fail "leaderElection.leaderElect in managerConfig must be true, or two pods would hand out the same quota" }}
{{- end }}
{{- if and $config.featureGates .Values.controllerManager.featureGates }}
{{- fail "feature gates are set both in managerConfig and in controllerManager.featureGates: use one of the two" }}
{{- end }}
{{- $prefix := include "sluice.prefix" . }}
{{- $certificates := $config.internalCertManagement | default dict }}
{{- $names := dict "webhookServiceName" (print $prefix "-webhook-service") "webhookSecretName" (print $prefix "-webhook-server-cert") }}
{{- range $field, $name := $names }}
{{- if ne (get $certificates $field | default $name) $name }}
{{- fail (printf "internalCertManagement.%s in managerConfig must be %s, or be left out" $field $name) }}
{{- end }}
{{- $_ := set $certificates $field $name }}
{{- end }}
{{- if .Values.enableCertManager }}{{ $_ := set $certificates "enable" false }}{{ end }}
{{- if ne ($config.namespace | default .Release.Namespace) .Release.Namespace }}
{{- fail (printf "namespace in managerConfig must be %s, or be left out" .Release.Namespace) }}
{{- end }}
{{- $_ := set $config "namespace" .Release.Namespace }}
{{- set $config "internalCertManagement" $certificates | toYaml }}
{{- end }}
