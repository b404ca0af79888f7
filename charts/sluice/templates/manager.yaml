{{- $prefix := include "sluice.prefix" . }}
{{- $values := .Values.controllerManager }}
{{- $certificates := dict }}
{{- if .Values.enableCertManager }}
{{- $_ := set $certificates "metrics" "/etc/kueue/metrics/certs" }}
{{- if .Values.visibility.enabled }}{{ $_ := set $certificates "visibility" "/visibility" }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" (list . "manager-config") | nindent 2 }}
data:
  controller_manager_config.yaml: |
    {{- include "sluice.configuration" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sluice.metadata" (list . "controller-manager") | nindent 2 }}
    app.kubernetes.io/component: controller
    sluice.dev/operator: "true"
spec:
  replicas: {{ $values.replicas }}
  {{- if $values.strategy }}
  strategy: {{ toJson $values.strategy }}
  {{- else if $values.hostNetwork }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sluice.selector" . | nindent 8 }}
      annotations:
        sluice.dev/configuration: {{ include "sluice.configuration" . | sha256sum | quote }}
        {{- with $values.manager.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $prefix }}-controller-manager
      terminationGracePeriodSeconds: 30
      {{- include "sluice.pod" . | nindent 6 }}
      {{- range $field := list "hostNetwork" "dnsPolicy" }}
      {{- with get $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $values.manager.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- else }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "sluice.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: manager
          {{- include "sluice.image" . | nindent 10 }}
          command: [/sluice, run]
          args:
            - --config=/controller_manager_config.yaml
            - {{ print "--zap-log-level=" $values.manager.logLevel | quote }}
            {{- if .Values.spark.enabled }}
            - --spark
            {{- end }}
            {{- if .Values.visibility.enabled }}
            - --visibility
            {{- end }}
            {{- $gates := list }}
            {{- range $values.featureGates }}{{ $gates = append $gates (print .name "=" .enabled) }}{{ end }}
            {{- $lists := dict "feature-gates" $gates "trusted-controllers" .Values.trustedControllers "trusted-gateways" .Values.trustedGateways }}
            {{- range $flag, $items := $lists }}
            {{- with $items }}
            - {{ printf "--%s=%s" $flag (join "," .) | quote }}
            {{- end }}
            {{- end }}
          ports:
            - {name: webhook-server, containerPort: 9443}
            - {name: metrics, containerPort: 8443}
            {{- if .Values.visibility.enabled }}
            - {name: visibility, containerPort: 8082}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            {{- with $values.livenessProbe }}{{ toYaml . | nindent 12 }}{{ end }}
          # Not /readyz, which waits for lists that may need this very pod to convert them.
          readinessProbe:
            httpGet: {path: /readyz/webhook, port: 8081}
            {{- with $values.readinessProbe }}{{ toYaml . | nindent 12 }}{{ end }}
          # The Service must have dropped the pod before its webhooks close. It goes on working meanwhile.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext: {{ toJson $values.manager.containerSecurityContext }}
          resources: {{ toJson $values.manager.resources }}
          volumeMounts:
            - name: manager-config
              mountPath: /controller_manager_config.yaml
              subPath: controller_manager_config.yaml
              readOnly: true
            - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
            {{- range $name, $path := $certificates }}
            - {name: {{ $name }}-cert, mountPath: {{ $path }}, readOnly: true}
            {{- end }}
      volumes:
        - name: manager-config
          configMap: {name: {{ $prefix }}-manager-config}
        - name: cert
          secret: {secretName: {{ $prefix }}-webhook-server-cert, optional: {{ not .Values.enableCertManager }}}
        {{- range $name, $_ := $certificates }}
        - name: {{ $name }}-cert
          secret: {secretName: {{ $prefix }}-{{ $name }}-server-cert}
        {{- end }}
{{- if $values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sluice.metadata" (list . "manager-pdb") | nindent 2 }}
spec:
  {{- if hasKey $values.podDisruptionBudget "minAvailable" }}
  minAvailable: {{ toJson $values.podDisruptionBudget.minAvailable }}
  {{- else }}
  maxUnavailable: 1
  {{- end }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
{{- end }}
