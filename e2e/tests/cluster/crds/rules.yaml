# Edits to the objects of objects.yaml that the API server must refuse, by kind and then by rule.
# rules.rs says what each heading means.
ResourceFlavor:
  required: ["spec.nodeTaints[0].key", "spec.nodeTaints[0].effect"]
  names: [spec.topologyName]
  enums: ["spec.nodeTaints[0].effect", "spec.tolerations[0].operator", "spec.tolerations[0].effect"]
  maxItems: {spec.nodeTaints: 8, spec.tolerations: 8}
  other:
    - {set: spec.nodeLabels, to: {a: a, b: b, c: c, d: d, e: e, f: f, g: g, h: h, i: i}, says: at most 8}
    - {set: spec.nodeLabels, to: {}, says: at least one node label}
    - {set: "spec.tolerations[0].key", to: null, at: "spec.tolerations[0].operator", says: must be Exists}
    - {set: "spec.tolerations[0].operator", to: Exists, at: "spec.tolerations[0].value", says: must be empty}
    - {set: "spec.tolerations[0].effect", to: NoSchedule, says: must be NoExecute}
    - {set: spec.topologyName, to: other, says: field is immutable}
    - {set: spec.nodeLabels.pool, to: other, at: spec.nodeLabels, says: field is immutable}
    - {set: spec.tolerations, to: null, says: field is immutable}
    - {set: spec, to: null, at: spec.topologyName, says: field is immutable}
  accepted: {spec.nodeTaints: null}

Topology:
  required: [spec.levels, "spec.levels[0].nodeLabel"]
  maxLength: {"spec.levels[0].nodeLabel": 316}
  maxItems: {spec.levels: 16}
  notEmpty: [spec.levels]
  other:
    - {set: "spec.levels[0].nodeLabel", to: a b, says: should match}
    - {set: spec.levels, to: [{nodeLabel: a}, {nodeLabel: a}], says: must be unique}
    - {set: spec.levels, to: [{nodeLabel: kubernetes.io/hostname}, {nodeLabel: a}], says: last level}
    - {set: spec.levels, to: [{nodeLabel: a}], says: field is immutable}

WorkloadPriorityClass:
  required: [value]
  maxLength: {description: 2048}
  minimum: {value: -2147483648}
  other:
    - {set: value, to: 2147483648, says: less than or equal to}
  accepted: {value: -1}

AdmissionCheck:
  required: [spec.controllerName, spec.parameters.apiGroup, spec.parameters.kind, spec.parameters.name]
  names: [spec.parameters.apiGroup]
  labels: [spec.parameters.name]
  maxLength: {spec.controllerName: 253, spec.parameters.kind: 63}
  keyed: {status.conditions: 16}
  other:
    - {set: spec.controllerName, to: "", says: at least 1}
    - {set: spec.controllerName, to: other, says: field is immutable}
    - {set: spec.parameters.kind, to: 9Lives, says: should match}

ClusterQueue:
  required:
    - spec.resourceGroups[0].coveredResources
    - spec.resourceGroups[0].flavors
    - spec.resourceGroups[0].flavors[0].name
    - spec.resourceGroups[0].flavors[0].resources
    - spec.resourceGroups[0].flavors[0].resources[0].nominalQuota
    - spec.admissionChecksStrategy.admissionChecks
    - spec.admissionScope.admissionMode
    - spec.concurrentAdmissionPolicy.migration
    - spec.concurrentAdmissionPolicy.migration.mode
    - status.flavorsUsage[0].resources
    - status.fairSharing.weightedShare
  names:
    - spec.cohortName
    - spec.resourceGroups[0].flavors[0].name
    - spec.admissionChecksStrategy.admissionChecks[0].onFlavors[0]
    - spec.concurrentAdmissionPolicy.migration.constraints.lastAcceptableFlavorName
  enums:
    - spec.queueingStrategy
    - spec.flavorFungibility.whenCanBorrow
    - spec.flavorFungibility.whenCanPreempt
    - spec.flavorFungibility.preference
    - spec.preemption.borrowWithinCohort.policy
    - spec.stopPolicy
    - spec.admissionScope.admissionMode
    - spec.concurrentAdmissionPolicy.migration.mode
  maxLength:
    spec.admissionChecksStrategy.admissionChecks[0].name: 316
  maxItems:
    spec.resourceGroups: 16
    spec.resourceGroups[0].coveredResources: 64
  keyed:
    spec.resourceGroups[0].flavors: 64
    spec.resourceGroups[0].flavors[0].resources: 64
    spec.admissionChecksStrategy.admissionChecks: 64
    spec.admissionChecksStrategy.admissionChecks[0].onFlavors: 64
    status.flavorsReservation: 64
    status.flavorsUsage: 64
    status.flavorsUsage[0].resources: 64
  notEmpty:
    - spec.resourceGroups[0].coveredResources
    - spec.resourceGroups[0].flavors
    - spec.resourceGroups[0].flavors[0].resources
    - spec.admissionChecksStrategy.admissionChecks
  other:
    - {set: "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota", to: 8GB, says: should match}
    - {set: "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota", to: "1e1.5", says: should match}
    - {set: "spec.resourceGroups[0].coveredResources", to: [cpu, memory], at: "spec.resourceGroups[0].flavors", says: same number of resources}
    - {set: spec.cohortName, to: null, at: spec.resourceGroups, says: borrowingLimit must be nil when cohort is empty}
    - {set: spec.flavorFungibility.whenCanBorrow, to: MayStopSearch, at: spec.flavorFungibility.preference, says: TryNextFlavor}
    - {set: spec.flavorFungibility.whenCanPreempt, to: MayStopSearch, at: spec.flavorFungibility.preference, says: TryNextFlavor}
    - {set: spec.preemption.withinClusterQueue, to: Any, says: Unsupported value}
    - {set: spec.preemption.reclaimWithinCohort, to: LowerOrNewerEqualPriority, says: Unsupported value}
    - {set: spec.preemption.reclaimWithinCohort, to: Never, at: spec.preemption.borrowWithinCohort.policy, says: must be Never}
  accepted:
    spec.resourceGroups[0].flavors[0].resources[0].nominalQuota: 8
    spec.fairSharing.weight: "1e1000000"
    spec: null

Cohort:
  names: [spec.parentName]
  maxItems: {spec.resourceGroups: 16}
  other:
    - {set: "spec.resourceGroups[0].coveredResources", to: [cpu, memory], at: "spec.resourceGroups[0].flavors", says: same number of resources}

LocalQueue:
  required:
    - status.fairSharing.weightedShare
    - status.fairSharing.admissionFairSharingStatus.consumedResources
    - status.fairSharing.admissionFairSharingStatus.lastUpdate
  names: [spec.clusterQueue]
  enums: [spec.stopPolicy]
  keyed: {status.flavorsReservation: 64, status.flavorsUsage: 64, "status.flavorsUsage[0].resources": 64}
  other:
    - {set: spec.clusterQueue, to: other, says: field is immutable}
    - {set: spec.clusterQueue, to: null, says: field is immutable}
  accepted: {spec.stopPolicy: None}

Workload:
  required:
    - spec.podSets[0].template
    - spec.priorityClassRef.group
    - spec.priorityClassRef.kind
    - spec.priorityClassRef.name
    - status.conditions[0].lastTransitionTime
    - status.conditions[0].message
    - status.conditions[0].reason
    - status.admission.podSetAssignments[0].topologyAssignment.levels
    - status.admission.podSetAssignments[0].topologyAssignment.slices
    - status.admission.podSetAssignments[0].topologyAssignment.slices[0].podCounts
    - status.admissionChecks[0].state
    - status.admissionChecks[0].message
    - status.admissionChecks[0].lastTransitionTime
    - status.admissionChecks[0].podSetUpdates[0].name
    - status.reclaimablePods[0].count
    - status.schedulingStats.evictions[0].underlyingCause
    - status.preemptionGates[0].position
  names:
    - spec.queueName
    - spec.priorityClassRef.name
    - status.admission.clusterQueue
    - status.admission.podSetAssignments[0].flavors.cpu
  labels:
    - spec.podSets[0].name
    - status.admission.podSetAssignments[0].name
    - status.admissionChecks[0].podSetUpdates[0].name
    - status.reclaimablePods[0].name
    - status.resourceRequests[0].name
  enums:
    - spec.priorityClassRef.group
    - spec.priorityClassRef.kind
    - status.conditions[0].status
    - status.admission.podSetAssignments[0].delayedTopologyRequest
    - status.admissionChecks[0].state
    - status.admissionChecks[0].podSetUpdates[0].tolerations[0].operator
    - status.preemptionGates[0].position
  maxLength:
    spec.podSets[0].topologyRequest.required: 63
    spec.podSets[0].topologyRequest.preferred: 63
    spec.podSets[0].topologyRequest.podSetSliceRequiredTopology: 63
    spec.podSets[0].topologyRequest.podIndexLabel: 317
    spec.podSets[0].topologyRequest.subGroupIndexLabel: 317
    spec.podSets[0].topologyRequest.podSetGroupName: 256
    spec.podSets[0].topologyRequest.podsetSliceRequiredTopologyConstraints[0].topology: 63
    spec.preemptionGates[0].name: 63
    status.conditions[0].message: 32768
    status.admission.podSetAssignments[0].topologyAssignment.levels[0]: 317
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel[0].universal: 63
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel[1].individual.prefix: 63
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel[1].individual.suffix: 63
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel[1].individual.roots[0]: 63
    status.admissionChecks[0].name: 316
    status.admissionChecks[0].message: 32768
    status.schedulingStats.evictions[0].reason: 316
    status.schedulingStats.evictions[0].underlyingCause: 316
    status.clusterName: 256
    status.unhealthyNodes[0].name: 63
    status.preemptionGates[0].name: 63
  minimum:
    spec.podSets[0].count: 0
    spec.podSets[0].minCount: 1
    spec.podSets[0].topologyRequest.podsetSliceRequiredTopologyConstraints[0].size: 1
    spec.maximumExecutionTimeSeconds: 1
    status.conditions[0].observedGeneration: 0
    status.admission.podSetAssignments[0].count: 0
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].domainCount: 1
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].podCounts.individual[0]: 1
    status.admissionChecks[0].requeueAfterSeconds: 0
    status.admissionChecks[0].retryCount: 0
    status.reclaimablePods[0].count: 0
    status.requeueState.count: 0
    status.schedulingStats.evictions[0].count: 0
  maxItems:
    spec.podSets[0].topologyRequest.podsetSliceRequiredTopologyConstraints: 3
    status.admission.podSetAssignments[0].topologyAssignment.levels: 16
    status.admission.podSetAssignments[0].topologyAssignment.slices: 1000
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel: 16
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel[1].individual.roots: 100000
    status.admission.podSetAssignments[0].topologyAssignment.slices[0].podCounts.individual: 100000
    status.admissionChecks[0].podSetUpdates: 18
  keyed:
    spec.podSets: 18
    spec.preemptionGates: 8
    status.conditions: 16
    status.admission.podSetAssignments: 18
    status.admissionChecks: 8
    status.reclaimablePods: 18
    status.resourceRequests: 18
    status.schedulingStats.evictions: 256
    status.unhealthyNodes: 8
    status.preemptionGates: 8
  notEmpty:
    - spec.podSets
    - status.admission.podSetAssignments[0].topologyAssignment.levels
  other:
    - {set: "spec.podSets[0].minCount", to: 5, says: less than or equal to count}
    - {set: spec.priority, to: null, says: must be set}
    - {set: spec.priorityClassRef.group, to: kueue.x-k8s.io, at: spec.priorityClassRef.kind, says: must be WorkloadPriorityClass}
    - {set: spec.priorityClassRef, to: null, says: is immutable while workload quota reserved}
    - {set: spec.priorityClassRef.name, to: low, at: spec.priorityClassRef, says: is immutable while workload quota reserved}
    - {set: spec.priorityClassRef, to: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: high}, says: is immutable while workload quota reserved}
    - {set: spec.queueName, to: other, says: field is immutable}
    - {set: spec.queueName, to: null, says: field is immutable}
    - {set: spec.maximumExecutionTimeSeconds, to: 61, says: field is immutable}
    - {set: "status.conditions[0].reason", to: two words, says: should match}
    - {set: status.admission.podSetAssignments, to: [], says: one assignment for each pod set}
    - {set: status.requeueState.requeueAt, to: "9999-12-31T23:59:59Z", says: should match}
    - {set: status.clusterName, to: west, says: field is immutable}
    - {set: status.nominatedClusterNames, to: [west], says: must be empty}
    - {set: status.nominatedClusterNames, to: [a, b, c, d, e, f, g, h, i, j, k, l, m, "n", o, p, q, r, s, t, u], says: at most 20 items}
    - set: status.admission.podSetAssignments[0].topologyAssignment.levels
      to: [rack]
      at: status.admission.podSetAssignments[0].topologyAssignment.slices
      says: one entry for each level
    - set: status.admission.podSetAssignments[0].topologyAssignment.slices[0].domainCount
      to: 3
      at: status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel
      says: domainCount items
    - set: status.admission.podSetAssignments[0].topologyAssignment.slices[0].podCounts.individual
      to: [4]
      says: domainCount items
    - set: status.admission.podSetAssignments[0].topologyAssignment.slices[0].podCounts
      to: {universal: 2, individual: [1, 3]}
      says: exactly one of
    - set: status.admission.podSetAssignments[0].topologyAssignment.slices[0].valuesPerLevel[0]
      to: {}
      says: exactly one of
  accepted:
    spec.priority: 11
    spec.active: false
    status.clusterName: null
