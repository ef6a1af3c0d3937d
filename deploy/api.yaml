apiVersion: apps/v1
kind: Deployment
metadata:
  name: whyserve-api
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: api}
      containers:
        - name: whyserve
          image: whyserve
          args: [serve, --workers, "2"]
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 3Gi, ephemeral-storage: 10Gi}
          lifecycle:
            preStop: # until the Service has stopped sending requests here
              exec: {command: [sleep, "5"]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: whyserve-api
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: whyserve-api}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: whyserve-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: api}
---
apiVersion: v1
kind: Service
metadata:
  name: whyserve
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
