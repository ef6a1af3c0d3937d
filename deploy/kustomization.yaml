# Set your image and bucket, and make the Secret `whyserve`: docs/deployment.md says how.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [api.yaml, worker.yaml]
patches:
  - path: pod.yaml
    target: {kind: Deployment}
labels:
  - pairs: {app.kubernetes.io/name: whyserve}
    includeSelectors: true
images:
  - {name: whyserve, newName: registry.example.com/whyserve, newTag: 0.2.0}
configMapGenerator:
  - name: whyserve
    literals:
      - WHYSERVE_REGISTRY=s3://your-bucket/models
      - WHYSERVE_LOCAL_DIR=/tmp/whyserve
      - NUMBA_CACHE_DIR=/tmp/kernels
