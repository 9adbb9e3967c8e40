apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  clusterIP: None
  # Neighbours dial an agent as soon as it has joined, before a probe has seen that.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: agent}
  ports:
    - {name: peers, port: 7471}
    - {name: http, port: 7480}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent}
    spec:
      automountServiceAccountToken: false
      # Service links would add variables that begin with GRASSROOTS_, as the options do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start would open the stored keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: grassroots
          args: [agent]
          env:
            - name: GRASSROOTS_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # A name, not the pod's address, so that neighbours find it while the coordinator is down.
            - {name: GRASSROOTS_ADVERTISE, value: "$(GRASSROOTS_NAME).agent:7471"}
            - {name: GRASSROOTS_JOIN, value: /join/token}
            - {name: GRASSROOTS_SOURCE, value: "tcp://sensors:5556?socket=pull&connect"}
            - {name: GRASSROOTS_HTTP, value: "0.0.0.0:7480"}
            - {name: GRASSROOTS_LOG, value: json}
          ports:
            - {name: peers, containerPort: 7471}
            - {name: http, containerPort: 7480}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: join, mountPath: /join, readOnly: true}
      volumes:
        - name: join
          secret: {secretName: join, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
