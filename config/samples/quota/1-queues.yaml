# Reserved nodes first, then spot nodes, and 30 credits over both. See docs/administer/quota.md.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: reserved
spec:
  nodeLabels: {pool: reserved}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: spot
spec:
  nodeLabels: {pool: spot}
  tolerations:
    - {key: spot, operator: Exists, effect: NoSchedule}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: budget
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: ml
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: reserved
          resources:
            - {name: cpu, nominalQuota: 4}
            - {name: memory, nominalQuota: 16Gi}
        - name: spot
          resources:
            - {name: cpu, nominalQuota: 8}
            - {name: memory, nominalQuota: 32Gi}
    - coveredResources: [example.com/credits]
      flavors:
        - name: budget
          resources:
            - {name: example.com/credits, nominalQuota: 30}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: ml
spec:
  clusterQueue: ml
