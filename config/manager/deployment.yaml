apiVersion: apps/v1
kind: Deployment
metadata:
  name: kueue-controller-manager
  labels:
    app.kubernetes.io/component: controller
    sluice.dev/operator: "true"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kueue
        control-plane: controller-manager
    spec:
      serviceAccountName: kueue-controller-manager
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {control-plane: controller-manager}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: sluice
          imagePullPolicy: IfNotPresent
          command: [/sluice, run]
          args: [--config=/controller_manager_config.yaml, --zap-log-level=2, --spark]
          ports:
            - {name: webhook-server, containerPort: 9443}
            - {name: metrics, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            periodSeconds: 20
            timeoutSeconds: 5
          # Not /readyz, which waits for lists that may need this very pod to convert them.
          readinessProbe:
            httpGet: {path: /readyz/webhook, port: 8081}
            periodSeconds: 5
            timeoutSeconds: 5
          # The Service must have dropped the pod before its webhooks close. It goes on working meanwhile.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - name: manager-config
              mountPath: /controller_manager_config.yaml
              subPath: controller_manager_config.yaml
              readOnly: true
            # Read only when internalCertManagement is off.
            - name: cert
              mountPath: /tmp/k8s-webhook-server/serving-certs
              readOnly: true
      volumes:
        - name: manager-config
          configMap: {name: kueue-manager-config}
        - name: cert
          secret: {secretName: kueue-webhook-server-cert, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kueue-manager-pdb
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {control-plane: controller-manager}
