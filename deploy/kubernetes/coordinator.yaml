apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector: {app.kubernetes.io/name: coordinator}
  ports:
    - {name: control, port: 7470}
    - {name: http, port: 7480}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  serviceName: coordinator
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: coordinator}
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
        - name: coordinator
          image: grassroots
          args: [coordinator]
          env:
            - {name: GRASSROOTS_COMPONENTS, value: "2"}
            - {name: GRASSROOTS_SECRETS, value: /secrets}
            - {name: GRASSROOTS_LISTEN, value: "0.0.0.0:7470"}
            - {name: GRASSROOTS_HTTP, value: "0.0.0.0:7480"}
            - {name: GRASSROOTS_LOG, value: json}
          ports:
            - {name: control, containerPort: 7470}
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
            requests: {cpu: 100m, memory: 192Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: coordinator, defaultMode: 288} # 0440
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
