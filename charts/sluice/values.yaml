# docs/reference/helm-values.md says which of Kueue's values are not taken here.

# Objects are named after the release: `kueue-controller-manager` for the release `kueue`.
nameOverride: ""
fullnameOverride: ""

managerConfig:
  # The Configuration file. Yours replaces this one whole. docs/reference/configuration.md has every field.
  controllerManagerConfigYaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    integrations:
      frameworks:
        - batch/job
        - pod
        - deployment
        - statefulset
        - jobset.x-k8s.io/jobset
        - kubeflow.org/mpijob
        - leaderworkerset.x-k8s.io/leaderworkerset
        - ray.io/raycluster
        - ray.io/rayjob
        - ray.io/rayservice
        - trainer.kubeflow.org/trainjob
        - workload.codeflare.dev/appwrapper
    metrics:
      enableClusterQueueResources: true

# Queues a Spark driver and its executors as one Workload.
spark:
  enabled: true
# Serves the visibility API, which kueuectl reads.
visibility:
  enabled: false
# Gives the operator the rights of a MultiKueue manager.
multiKueue:
  enabled: false
# Serves Workloads as v1beta1 too, at the cost of a webhook call for each write.
workloadV1beta1:
  enabled: false
# Runs the dashboard for a team. Put an Ingress or a proxy that serves HTTPS in front of it.
dashboard:
  enabled: false
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}

# Users whose creations inherit their owner's submitter, and users who may state a submitter.
trustedControllers: []
trustedGateways: []

controllerManager:
  replicas: 2
  # A list of {name: GATE, enabled: true}.
  featureGates: []
  manager:
    image:
      # Where you have pushed the image that `make image` builds.
      repository: sluice
      # By default, the chart's appVersion.
      tag: ""
      pullPolicy: IfNotPresent
    # Up to 2 is info, and 3 is debug.
    logLevel: 2
    podAnnotations: {}
    priorityClassName: ""
    # docs/performance.md says how much work these hold.
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 1Gi}
    # No user id is set, since OpenShift assigns its own. Elsewhere the image's is used, 65532.
    podSecurityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    containerSecurityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
  imagePullSecrets: []
  # By default, a new pod is ready before an old one goes. With hostNetwork, an old one goes first.
  strategy: {}
  # For a control plane that can reach nodes but not pods.
  hostNetwork: false
  dnsPolicy: ""
  nodeSelector: {}
  tolerations: []
  # By default, the replicas prefer different nodes.
  topologySpreadConstraints: []
  livenessProbe: {periodSeconds: 20, timeoutSeconds: 5}
  readinessProbe: {periodSeconds: 5, timeoutSeconds: 5}
  # It lets one pod be unavailable, unless you set minAvailable.
  podDisruptionBudget:
    enabled: true

webhookService:
  type: ClusterIP
  ports:
    - {port: 443, targetPort: 9443}
  ipDualStack:
    enabled: false
    ipFamilies: [IPv6, IPv4]
    ipFamilyPolicy: PreferDualStack
metricsService:
  type: ClusterIP
  ports:
    - {name: https, port: 8443, targetPort: 8443}
  labels: {}
  annotations: {}

# Has cert-manager issue the certificates, in place of the operator.
enableCertManager: false
certManager:
  # By default, the chart makes a self-signed Issuer.
  issuerRef: {}
kubernetesClusterDomain: cluster.local

# The visibility API needs a RoleBinding in kube-system. Turn this off if you create that yourself.
enableVisibilityAuthReaderRoleBinding: true

# Adds a ServiceMonitor, alerts and a Grafana dashboard. It needs the CRDs of the Prometheus Operator.
enablePrometheus: false
metrics:
  # Where Prometheus runs, as the service account prometheus-k8s.
  prometheusNamespace: monitoring
  # For the ServiceMonitor and the PrometheusRule, if your Prometheus selects them by label.
  labels: {}
  serviceMonitor:
    tlsConfig:
      insecureSkipVerify: true
  alerts:
    enabled: true
  grafanaDashboard:
    enabled: true
