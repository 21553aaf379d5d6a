apiVersion: v1
kind: Secret
metadata:
  name: cloudflare
  namespace: default
stringData:
  token: replace-me-with-a-real-token
---
apiVersion: cloudflare.kubewright.dev/v1
kind: ClusterTunnel
metadata:
  name: main
spec:
  installation: home
  accountId: 0123456789abcdef0123456789abcdef
  namespace: default
  apiToken: {name: cloudflare, key: token}
  allow:
    - domains: [example.com, example.org]
      namespaces: ["*"]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: cloudflare
spec:
  controller: cloudflare.kubewright.dev/tunnel
  parameters: {apiGroup: cloudflare.kubewright.dev, kind: ClusterTunnel, name: main}
