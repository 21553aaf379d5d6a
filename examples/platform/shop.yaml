apiVersion: services.kubewright.dev/v1
kind: PostgreSQLServer
metadata: {name: shop}
---
apiVersion: services.kubewright.dev/v1
kind: PostgreSQLDatabase
metadata: {name: shop}
spec: {server: shop}
---
apiVersion: services.kubewright.dev/v1
kind: Bucket
metadata: {name: shop}
---
apiVersion: route.kubewright.dev/v1
kind: Route
metadata: {name: shop}
spec:
  host: shop.apps.example
  service: {name: shop}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      volumes:
        - {name: database, secret: {secretName: shop-database}}
        - {name: bucket, secret: {secretName: shop-bucket}}
      containers:
        - name: shop
          image: registry.example.com/services-operator:1
          readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 2}
          env: [{name: AWS_EC2_METADATA_DISABLED, value: "true"}]
          volumeMounts:
            - {name: database, mountPath: /bindings/database}
            - {name: bucket, mountPath: /bindings/bucket}
          command:
            - python3
            - -c
            - |
              from pathlib import Path
              from wsgiref.simple_server import make_server

              import boto3
              import psycopg

              def binding(name):
                  folder = Path("/bindings", name)
                  values = {p.name: p.read_text() for p in folder.iterdir() if p.is_file()}
                  return values, str(folder / "ca.crt") if values["ca.crt"] else None

              def visit(request, respond):
                  db, ca = binding("database")
                  with psycopg.connect(db["uri"], sslmode=db["sslmode"], sslrootcert=ca) as sql:
                      sql.execute("CREATE TABLE IF NOT EXISTS visits (id serial)")
                      [id] = sql.execute("INSERT INTO visits DEFAULT VALUES RETURNING id").fetchone()
                      [rows] = sql.execute("SELECT count(*) FROM visits").fetchone()
                  store, ca = binding("bucket")
                  login = boto3.Session(store["access-key-id"], store["secret-access-key"])
                  s3 = login.client("s3", store["region"], endpoint_url=store["endpoint"], verify=ca)
                  s3.put_object(Bucket=store["bucket"], Key=f"visit-{id}", Body=b"")
                  objects = s3.list_objects_v2(Bucket=store["bucket"])["KeyCount"]
                  respond("200 OK", [("Content-Type", "text/plain")])
                  return [f"{rows} rows, {objects} objects\n".encode()]

              make_server("", 8000, visit).serve_forever()
