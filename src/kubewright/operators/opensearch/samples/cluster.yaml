apiVersion: opensearch.kubewright.dev/v1
kind: OpenSearchCluster
metadata:
  name: logs
spec:
  version: 2.19.1
  pools:
    - name: main
      replicas: 3
      storage: {size: 30Gi}
  security:
    configMapName: logs-security
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: logs-security
data:
  roles.yml: |
    _meta: {type: roles, config_version: 2}
    log_reader:
      index_permissions:
        - index_patterns: [logs-*]
          allowed_actions: [read]
