apiVersion: v1
kind: Secret
metadata:
  name: route-credentials
  namespace: default
stringData:
  tsig: cmVwbGFjZSBtZSB3aXRoIGEgcmVhbCBrZXk=
  registrationToken: replace-me-with-an-initial-access-token
---
apiVersion: route.kubewright.dev/v1
kind: RouteClass
metadata:
  name: main
spec:
  default: true
  installation: home
  namespace: default
  allow:
    - domains: [apps.example]
      namespaces: ["*"]
  exposure:
    ingress: {className: traefik}
  dns:
    target: 192.0.2.10
    rfc2136:
      server: ns.apps.example
      zones: [apps.example]
      keyName: kubewright
      secret: {name: route-credentials, key: tsig}
  oidc:
    issuer: https://login.apps.example/realms/staff
    registrationToken: {name: route-credentials, key: registrationToken}
---
apiVersion: v1
kind: Service
metadata:
  name: wiki
spec:
  selector: {app: wiki}
  ports: [{port: 80}]
---
apiVersion: route.kubewright.dev/v1
kind: Route
metadata:
  name: wiki
spec:
  host: wiki.apps.example
  service: {name: wiki}
