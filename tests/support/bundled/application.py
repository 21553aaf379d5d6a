"""Runs in a pod, with Service Bindings mounted under /bindings. It prints what it could do."""

import json
from pathlib import Path

import boto3
import psycopg
from botocore.exceptions import ClientError
from mqtt import Device


def binding(name):
    return {p.name: p.read_text() for p in Path("/bindings", name).iterdir() if p.is_file()}


def sql(name, query, database=None):
    values, trust = binding(name), f"/bindings/{name}/ca.crt"
    options = {"sslmode": values["sslmode"], "sslrootcert": trust, "dbname": database}
    try:
        with psycopg.connect(values["uri"], **options) as db:
            return db.execute(query).fetchone()[0]
    except psycopg.OperationalError as error:
        return "denied" if "permission denied" in str(error) else str(error)


def s3(name):
    values = binding(name)
    session = boto3.Session(values["access-key-id"], values["secret-access-key"])
    trust = f"/bindings/{name}/ca.crt"
    return session.client("s3", values["region"], endpoint_url=values["endpoint"], verify=trust)


def read(name, bucket):
    try:
        return s3(name).get_object(Bucket=bucket, Key="a")["Body"].read().decode()
    except ClientError as error:
        return error.response["Error"]["Code"]


done = {"admin": sql("main-server", "SELECT current_user")}
done["rows"] = sql("shop-database", "SELECT count(*) FROM show_trgm('cat') t, unnest(t)")
done["other database"] = sql("blog-database", "SELECT 1", binding("shop-database")["database"])
photos = binding("photos-bucket")["bucket"]
s3("photos-bucket").put_object(Bucket=photos, Key="a", Body=b"a cat")
done["object"], done["other bucket"] = read("photos-bucket", photos), read("logs-bucket", photos)
with Device(values := binding("till-mqtt")) as till:
    till.subscribe(values["prefix"] + "sales/#")
    till.publish(values["prefix"] + "sales/1")
    done["message"] = till.received().removeprefix(values["prefix"])
    done["other prefix"] = [till.publish("other/sales/1"), till.subscribe("#")]
print(json.dumps(done))
