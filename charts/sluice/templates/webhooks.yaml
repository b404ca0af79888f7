{{- /* The operator fills these objects. They name no contents, so that an upgrade leaves those alone. */}}
{{- $prefix := include "sluice.prefix" . }}
{{- $version := "admissionregistration.k8s.io/v1" }}
{{- $last := "zzzzzzzz-sluice-mutating-webhook-configuration" }}
{{- $kinds := dict
  "kueue-mutating-webhook-configuration" "MutatingWebhookConfiguration"
  "kueue-validating-webhook-configuration" "ValidatingWebhookConfiguration"
  $last "MutatingWebhookConfiguration" }}
{{- if not .Values.enableCertManager }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "sluice.metadata" (list . "webhook-server-cert") | nindent 2 }}
{{- end }}

{{- range $name, $kind := $kinds }}
{{- /*
Kueue's chart does name its webhooks, and Helm removes whatever the last revision named and this one does not. With no
webhooks, work would start under no quota. So a release that began as Kueue's repeats the stored ones in each revision.
*/}}
{{- $stored := lookup $version $kind "" $name | default (lookup $version $kind "" (print $prefix (trimPrefix "kueue" $name))) }}
{{- $annotations := dig "metadata" "annotations" dict $stored }}
{{- $wasKueues := or (not (hasKey $annotations "sluice.dev/managed-namespaces")) (hasKey $annotations "sluice.dev/upgraded-from") }}
{{- $repeated := and $wasKueues $stored.webhooks }}
{{- $wanted := dict }}
{{- if $repeated }}{{ $_ := set $wanted "sluice.dev/upgraded-from" "kueue" }}{{ end }}
{{- if and $.Values.enableCertManager (ne $name $last) }}
{{- $_ := set $wanted "cert-manager.io/inject-ca-from" (printf "%s/%s-serving-cert" $.Release.Namespace $prefix) }}
{{- end }}
---
apiVersion: {{ $version }}
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
  {{- with $wanted }}
  annotations: {{ toJson . }}
  {{- end }}
{{- with $repeated }}
webhooks: {{ toJson . }}
{{- end }}
{{- end }}

{{- /*
An uninstall deletes the webhook configurations while the operator still runs, and that would create them again. So this
hook first takes the operator's rights, by replacing their binding. A tool that only renders the chart finds no
namespace, and is given no second object of that name.
*/}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $prefix }}-manager-rolebinding
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $prefix }}-manager-role}
{{- end }}
