apiVersion: v1
kind: Pod
metadata:
  name: pod-0
  labels: {app.kubernetes.io/name: shop, app.kubernetes.io/component: web, pod-template-hash: 6d4cf56db6}
  annotations: {prometheus.io/scrape: 'true'}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: shop-6d4cf56db6, uid: 0b0c7b1e-5d0e-4a52-9d53-3f1c1f0f7a11, controller: true}
spec:
  nodeName: node-1
  containers:
  - name: web
    image: registry.example.com/shop/web:1.42.0
    args: [--listen, ':8080', --log-format=json]
    ports:
    - {name: web, containerPort: 8080}
    env:
    - {name: SHOP_SETTING_0, value: 'a value of some length, 0'}
    - {name: SHOP_SETTING_1, value: 'a value of some length, 1'}
    - {name: SHOP_SETTING_2, value: 'a value of some length, 2'}
    - {name: SHOP_SETTING_3, value: 'a value of some length, 3'}
    - name: POD_NAME
      valueFrom:
        fieldRef: {fieldPath: metadata.name}
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 256Mi}
    readinessProbe:
      httpGet: {path: /readyz, port: 8080}
      periodSeconds: 10
    livenessProbe:
      httpGet: {path: /healthz, port: 8080}
      periodSeconds: 10
    volumeMounts:
    - {name: config, mountPath: /etc/shop}
  volumes:
  - name: config
    configMap: {name: shop}
status:
  phase: Running
  hostIP: 10.0.0.1
  podIP: 10.1.0.1
  startTime: '2026-01-01T00:00:00Z'
  conditions:
  - {type: PodReadyToStartContainers, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}
  - {type: Initialized, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}
  - {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}
  - {type: ContainersReady, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}
  - {type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}
  containerStatuses:
  - name: web
    ready: true
    started: true
    restartCount: 0
    image: registry.example.com/shop/web:1.42.0
    imageID: registry.example.com/shop/web@sha256:abababababababababababababababababababababababababababababababab
    containerID: containerd://cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd
    state:
      running: {startedAt: '2026-01-01T00:00:00Z'}
