apiVersion: apps/v1
kind: Deployment
metadata:
  name: pdvision
spec:
  # An old pod frees its GPU before the new one asks for it.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  progressDeadlineSeconds: 1200
  selector:
    matchLabels: { app: pdvision }
  template:
    metadata:
      labels: { app: pdvision }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8000" }
    spec:
      # Service links would set PDVISION_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Past the preStop hook and PDVISION_GRACE.
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: pdvision }
      containers:
        - name: pdvision
          image: pdvision:gpu
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - { name: PDVISION_DEVICE, value: cuda }
            - { name: PDVISION_TIME_LIMIT, value: "600" }
            - { name: PDVISION_GRACE, value: "605" }
            - name: PDVISION_API_KEYS
              valueFrom:
                secretKeyRef: { name: pdvision, key: api-keys, optional: true }
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: { name: pdvision-valkey, key: password }
            - { name: PDVISION_QUEUE_URL, value: "redis://:$(VALKEY_PASSWORD)@pdvision-valkey:6379" }
            # There is no CPU limit to follow, so it would start a thread for each of the node's cores.
            - name: NUMBA_NUM_THREADS
              valueFrom:
                resourceFieldRef: { resource: requests.cpu }
          resources:
            requests: { cpu: "4", memory: 16Gi }
            limits: { memory: 16Gi, nvidia.com/gpu: 1 }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: kernels, mountPath: /tmp/kernels }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            failureThreshold: 100
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Requests keep arriving until the Service has heard that the pod is going.
            preStop:
              exec: { command: [sleep, "5"] }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: kernels, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: pdvision
spec:
  selector: { app: pdvision }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: pdvision
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: pdvision }
  minReplicas: 2
  maxReplicas: 8
  metrics:
    # It needs an adapter that offers Prometheus's metrics to Kubernetes.
    - type: Pods
      pods:
        metric: { name: pdvision_queue_depth }
        # While jobs wait in Valkey, each pod holds at least two that do not compute yet.
        target: { type: AverageValue, averageValue: 1500m }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pdvision
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: pdvision }
