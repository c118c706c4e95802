# Workers that scale on the steps that need their skill. Steps wait in supervisors, so Kafka's lag would show nothing.
# Prometheus must scrape the supervisors, which need JITNEY_TELEMETRY__PORT and JITNEY_TELEMETRY__HOST as below.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-worker
spec:
  selector:
    matchLabels: { app: orders-worker }
  template:
    metadata:
      labels: { app: orders-worker }
    spec:
      terminationGracePeriodSeconds: 90 # More than drain_seconds plus the longest timeout of a write.
      containers:
        - name: worker
          image: your-app
          command: [jitney, serve, worker]
          env:
            - { name: JITNEY_APP, value: desk.py }
            - { name: JITNEY_BUS, value: "kafka://kafka:9092" }
            - { name: JITNEY_STORE, value: "redis://redis:6379" }
            - { name: JITNEY_TELEMETRY__PORT, value: "9464" }
            - { name: JITNEY_TELEMETRY__HOST, value: 0.0.0.0 }
          ports:
            - { name: telemetry, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /livez, port: telemetry }
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /livez, port: telemetry }
          readinessProbe:
            httpGet: { path: /readyz, port: telemetry }
            timeoutSeconds: 5
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders-worker
spec:
  scaleTargetRef:
    name: orders-worker
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus:9090
        # Running steps count too, or workers that are just keeping up would be taken away.
        query: sum(jitney_waiting_steps{skill="orders"}) + sum(jitney_running_steps{skill="orders"})
        threshold: "8" # The agent's capacity.
