# Made-up rows. Remove this once the agents' GRASSROOTS_SOURCE names your own.
apiVersion: v1
kind: Service
metadata:
  name: sensors
spec:
  selector: {app.kubernetes.io/name: sensors}
  ports:
    - {name: rows, port: 5556}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sensors
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sensors}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sensors}
    spec:
      automountServiceAccountToken: false
      # Service links would add variables that begin with GRASSROOTS_, as the options do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sensors
          image: grassroots
          command: [python, /opt/grassroots/sensors.py, "tcp://0.0.0.0:5556"]
          ports:
            - {name: rows, containerPort: 5556}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 200m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
