{{- range list "rbac/operator" "rbac/users" "rbac/jobs" "rbac/researchers" "flow-control/flow-control" }}
{{- include "sluice.file" (dict "root" $ "path" (print . ".yaml")) }}
{{- end }}

{{- if .Values.multiKueue.enabled }}
{{- include "sluice.file" (dict "root" . "path" "multikueue/rbac.yaml") }}
{{- else if .Capabilities.APIVersions.Has "kueue.x-k8s.io/v1beta2/MultiKueueCluster" }}
{{- if (lookup "kueue.x-k8s.io/v1beta2" "MultiKueueCluster" "" "").items }}
{{- fail "this cluster has MultiKueueClusters, whose workers the operator could not reach: set multiKueue.enabled" }}
{{- end }}
{{- end }}
