# Sets every field of the file.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: queues
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector:
  matchLabels: {batch: "yes"}
  matchExpressions:
    - {key: frozen, operator: DoesNotExist}
webhook: {port: 10250, host: 127.0.0.1, certDir: /certs}
leaderElection:
  leaderElect: true
  resourceName: lock
  resourceLock: leases
  resourceNamespace: queues
  leaseDuration: 1m
  renewDeadline: 40s
  retryPeriod: 5s
metrics:
  bindAddress: :8443
  enableClusterQueueResources: true
  localQueueMetrics:
    enable: true
    localQueueSelector:
      matchLabels: {metrics: "on"}
  customLabels:
    - {name: team, sourceLabelKey: example.com/team}
    - {name: tier, sourceAnnotationKey: tier, sourceKind: Workload, trackedValues: [gold]}
health:
  healthProbeBindAddress: "[::1]:9000"
  readinessEndpointName: ready
  livenessEndpointName: alive
pprofBindAddress: :8083
controller:
  groupKindConcurrency: {Job.batch: 5}
  cacheSyncTimeout: 120000000000
tls:
  minVersion: VersionTLS12
  cipherSuites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305, TLS_RSA_WITH_AES_128_CBC_SHA]
  curvePreferences: [29, 4588]
internalCertManagement: {enable: false, webhookServiceName: hooks, webhookSecretName: hooks-cert}
clientConnection: {qps: 50.5, burst: 100}
waitForPodsReady:
  timeout: 1h30m # as Go writes it
  recoveryTimeout: 90s
  blockAdmission: true
  requeuingStrategy:
    timestamp: Creation
    backoffLimitCount: 3
    backoffBaseSeconds: 10
    backoffMaxSeconds: 100
integrations:
  frameworks: [batch/job, pod, deployment, statefulset, ray.io/rayjob]
  externalFrameworks: [Pipeline.v1.ci.example.com]
  labelKeysToCopy: [team]
fairSharing:
  preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]
admissionFairSharing:
  usageHalfLifeTime: 168h
  usageSamplingInterval: 1m
  resourceWeights: {cpu: 0.5, nvidia.com/gpu: 10}
resources:
  quotaCheckStrategy: BlockUndeclared
  excludeResourcePrefixes: [example.com/]
  transformations:
    - input: nvidia.com/mig-1g.5gb
      strategy: Replace
      multiplyBy: nvidia.com/gpu
      outputs: {credits: 10, cpu: 0.5, memory: 5Gi}
  deviceClassMappings:
    - name: gpu-memory
      deviceClassNames: [gpu.example.com]
      sources:
        - counter:
            name: memory
            driver: gpu.example.com
            deviceSelector:
              cel: {expression: "true"}
objectRetentionPolicies:
  workloads: {afterFinished: 0s, afterDeactivatedByKueue: 24h}
multiKueue:
  gcInterval: 0s
  origin: manager
  workerLostTimeout: 10m
  dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
  incrementalDispatcherConfig: {stepSize: 2}
  externalFrameworks:
    - name: Pipeline.v1.ci.example.com
  clusterProfile:
    accessProviders:
      - name: plugin
        execConfig:
          apiVersion: client.authentication.k8s.io/v1
          command: /plugin
          args: [--quiet]
          env: [{name: A, value: b}]
          installHint: ask an administrator
          provideClusterInfo: true
          interactiveMode: Never
visibilityServer: {bindAddress: 127.0.0.1, bindPort: 8082}
featureGates: {TopologyAwareScheduling: false, PartialAdmission: true}
