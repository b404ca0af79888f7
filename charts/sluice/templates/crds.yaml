{{- /* Deleting a CRD deletes every object of its kind, so no tool is to delete one with the release. */}}
{{- $annotations := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- if .Values.enableCertManager }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s-serving-cert" .Release.Namespace (include "sluice.prefix" .)) }}
{{- end }}
{{- $file := dict "root" . "annotations" $annotations "path" "crd/crds.yaml" }}

{{- /* The API server refuses a CRD that lacks a version in which objects may be stored. */}}
{{- $workloads := "workloads.kueue.x-k8s.io" }}
{{- $stored := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $workloads | dig "status" "storedVersions" list }}
{{- if or .Values.workloadV1beta1.enabled (has "v1beta1" $stored) }}
{{- include "sluice.file" (dict "root" . "annotations" $annotations "path" "workload-v1beta1/crd.yaml") }}
{{- $_ := set $file "except" $workloads }}
{{- end }}
{{- include "sluice.file" $file }}
