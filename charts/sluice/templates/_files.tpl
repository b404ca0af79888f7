{{- /*
The objects of a file under files/, with this release's names and labels. The files are plain manifests, which the
install in config/ uses as they are. It takes a dict of `root`, `path`, and optionally `annotations` and `except`, a name.
*/}}
{{- define "sluice.file" -}}
{{- $prefix := include "sluice.prefix" .root }}
{{- $text := .root.Files.Get (print "files/" .path)
  | replace "name: kueue-" (printf "name: %s-" $prefix)
  | replace "[kueue-webhook-server-cert]" (printf "[%s-webhook-server-cert]" $prefix)
  | replace "namespace: kueue-system" (printf "namespace: %q" .root.Release.Namespace) }}
{{- $metadata := dict "labels" (include "sluice.labels" .root | fromYaml) }}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
{{- range splitList "\n---\n" $text }}
{{- $object := fromYaml . }}
{{- if ne $object.metadata.name ($.except | default "") }}
---
{{ merge $object (dict "metadata" (deepCopy $metadata)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
