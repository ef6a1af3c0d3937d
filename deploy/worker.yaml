apiVersion: apps/v1
kind: Deployment
metadata:
  name: whyserve-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      containers:
        - name: whyserve
          image: whyserve
          args: [worker, --workers, "1", --metrics-port, "9100"]
          ports:
            - {name: http, containerPort: 9100}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "1", memory: 2Gi, ephemeral-storage: 10Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: whyserve-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: whyserve-worker}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: whyserve-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
