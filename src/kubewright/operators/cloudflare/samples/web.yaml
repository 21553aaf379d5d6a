apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: cloudflare.kubewright.dev/v1
kind: TunnelBinding
metadata:
  name: admin
spec:
  tunnel: {name: main}
  rules:
    - host: admin.example.com
      service: {name: web}
  access:
    emailDomains: [example.com]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
spec:
  ingressClassName: cloudflare
  rules:
    - host: example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: web, port: {number: 80}}}
