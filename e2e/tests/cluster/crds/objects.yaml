# One valid object of each kind, with every field set that can be set beside the others.
kind: ResourceFlavor
spec:
  nodeLabels: {pool: spot}
  nodeTaints: [{key: spot, value: "yes", effect: NoSchedule, timeAdded: "2026-01-01T00:00:00Z"}]
  tolerations: [{key: spot, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 5}]
  topologyName: site
---
kind: Topology
spec:
  levels: [{nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]
---
kind: WorkloadPriorityClass
value: 100
description: For deadlines.
---
kind: AdmissionCheck
spec:
  controllerName: example.com/budget
  parameters: {apiGroup: example.com, kind: Budget, name: research}
status:
  conditions:
    - {type: Active, status: "True", reason: Active, message: "", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
---
kind: ClusterQueue
spec:
  cohortName: lab
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - name: spot
          resources: [{name: cpu, nominalQuota: "8", borrowingLimit: 500m, lendingLimit: "2"}]
  queueingStrategy: StrictFIFO
  namespaceSelector:
    matchLabels: {team: a}
    matchExpressions: [{key: tier, operator: In, values: [gold]}]
  flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: TryNextFlavor, preference: PreemptionOverBorrowing}
  preemption:
    withinClusterQueue: LowerOrNewerEqualPriority
    reclaimWithinCohort: Any
    borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 10}
  admissionChecksStrategy:
    admissionChecks: [{name: budget, onFlavors: [spot]}]
  stopPolicy: Hold
  fairSharing: {weight: "2"}
  admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}
  concurrentAdmissionPolicy:
    migration: {mode: TryPreferredFlavors, constraints: {lastAcceptableFlavorName: spot}}
status:
  pendingWorkloads: 3
  reservingWorkloads: 2
  admittedWorkloads: 1
  flavorsReservation: [{name: spot, resources: [{name: cpu, total: "9", borrowed: "1"}]}]
  flavorsUsage: [{name: spot, resources: [{name: cpu, total: "4", borrowed: "0"}]}]
  fairSharing: {weightedShare: 9223372036854775807}
---
kind: Cohort
spec:
  parentName: university
  resourceGroups:
    - coveredResources: [memory]
      flavors: [{name: spot, resources: [{name: memory, nominalQuota: 1Gi}]}]
  fairSharing: {weight: 500m}
status:
  fairSharing: {weightedShare: 0}
---
kind: LocalQueue
spec:
  clusterQueue: research
  stopPolicy: HoldAndDrain
  fairSharing: {weight: "0"}
status:
  pendingWorkloads: 3
  reservingWorkloads: 2
  admittedWorkloads: 1
  flavorsReservation: [{name: spot, resources: [{name: cpu, total: "9"}]}]
  flavorsUsage: [{name: spot, resources: [{name: cpu, total: "4"}]}]
  fairSharing:
    weightedShare: 0
    admissionFairSharingStatus: {consumedResources: {cpu: 1500m}, lastUpdate: "2026-01-01T00:00:00Z"}
---
kind: Workload
spec:
  podSets:
    - name: main
      count: 4
      minCount: 2
      template:
        spec: {containers: [{name: main, image: trainer}], fieldOfTheFuture: kept}
      topologyRequest:
        required: rack
        preferred: rack
        unconstrained: false
        podIndexLabel: index
        subGroupIndexLabel: group
        subGroupCount: 1
        podSetGroupName: all
        podSetSliceRequiredTopology: host
        podSetSliceSize: 2
        podsetSliceRequiredTopologyConstraints: [{topology: host, size: 2}]
  queueName: team
  priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: high}
  priority: 10
  active: true
  maximumExecutionTimeSeconds: 60
  preemptionGates: [{name: gate}]
status:
  conditions:
    - {type: QuotaReserved, status: "True", reason: QuotaReserved, message: "", observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: Admitted, status: "True", reason: Admitted, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
    - {type: Finished, status: "False", reason: Running, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
  admission:
    clusterQueue: research
    podSetAssignments:
      - name: main
        flavors: {cpu: spot}
        resourceUsage: {cpu: "4"}
        count: 4
        delayedTopologyRequest: Ready
        topologyAssignment:
          levels: [rack, host]
          slices:
            - domainCount: 2
              valuesPerLevel: [{universal: r1}, {individual: {prefix: node-, roots: [a, b], suffix: .lab}}]
              podCounts: {individual: [1, 3]}
  admissionChecks:
    - name: budget
      state: Ready
      message: ""
      lastTransitionTime: "2026-01-01T00:00:00Z"
      requeueAfterSeconds: 5
      retryCount: 1
      podSetUpdates:
        - {name: main, labels: {a: b}, annotations: {a: b}, nodeSelector: {a: b}, tolerations: [{operator: Exists}]}
  reclaimablePods: [{name: main, count: 1}]
  resourceRequests: [{name: main, resources: {cpu: "4"}}]
  requeueState: {count: 1, requeueAt: "2026-01-01T00:00:00Z"}
  accumulatedPastExecutionTimeSeconds: 30
  schedulingStats:
    evictions: [{reason: Preempted, underlyingCause: "", count: 1}]
  clusterName: east
  unhealthyNodes: [{name: node-a}]
  preemptionGates: [{name: gate, position: Open, lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
kind: ProvisioningRequestConfig
spec:
  provisioningClassName: queued
  parameters: {any: thing}
  managedResources: [nvidia.com/gpu]
  retryStrategy: {backoffLimitCount: 1, backoffBaseSeconds: 2, backoffMaxSeconds: 3}
  podSetUpdates: {nodeSelector: [{key: example.com/request, valueFromProvisioningClassDetail: name}]}
  podSetMergePolicy: IdenticalPodTemplates
---
kind: MultiKueueConfig
spec: {clusters: [east, west], quotaManagement: Manual}
---
kind: MultiKueueCluster
spec: {clusterSource: {kubeConfig: {location: east, locationType: Path}}}
status:
  conditions: [{type: Active, status: "True", reason: Active, message: Connected, lastTransitionTime: "2026-01-01T00:00:00Z"}]
