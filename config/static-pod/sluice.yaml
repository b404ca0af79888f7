# For the kubelet's manifest folder on each control-plane node. See docs/get-started/install.md.
apiVersion: v1
kind: Pod
metadata:
  name: sluice
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: sluice
      image: sluice:0.1.0
      command: [/sluice, run]
      args:
        - --kubeconfig=/etc/sluice/kubeconfig
        - --config=/etc/sluice/configuration.yaml
        - --webhook-url=https://127.0.0.1:9443
        - --spark
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /healthz, port: 8081}
        periodSeconds: 20
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: 8081}
        periodSeconds: 5
        timeoutSeconds: 5
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 1Gi}
      volumeMounts:
        - {name: settings, mountPath: /etc/sluice, readOnly: true}
  volumes:
    - name: settings
      hostPath: {type: Directory, path: /etc/sluice}
