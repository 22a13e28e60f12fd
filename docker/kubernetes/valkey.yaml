# The store through which the pods share their jobs.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pdvision-valkey
spec:
  serviceName: pdvision-valkey
  replicas: 1
  selector:
    matchLabels: { app: pdvision-valkey }
  template:
    metadata:
      labels: { app: pdvision-valkey }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: valkey
          image: valkey/valkey:9
          command: [valkey-server, /etc/pdvision/valkey.conf, --dir, /data, --requirepass, $(VALKEY_PASSWORD)]
          ports:
            - { name: valkey, containerPort: 6379 }
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: { name: pdvision-valkey, key: password }
          resources:
            # Twice its maxmemory, since it forks to compact its file.
            requests: { cpu: 500m, memory: 6Gi }
            limits: { memory: 6Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: settings, mountPath: /etc/pdvision }
          readinessProbe:
            tcpSocket: { port: valkey }
            periodSeconds: 2
      volumes:
        - name: settings
          configMap: { name: pdvision-valkey }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: pdvision-valkey
spec:
  selector: { app: pdvision-valkey }
  ports:
    - { name: valkey, port: 6379, targetPort: valkey }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pdvision-valkey
spec:
  podSelector:
    matchLabels: { app: pdvision-valkey }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: pdvision }
      ports:
        - { port: valkey }
