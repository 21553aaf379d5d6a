"""In the primary: roles and databases. Nothing is ever dropped."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier, Literal

Json = dict[str, Any]
Db = psycopg.Connection[Any]

MARK = "kubewright "
"""Starts the comment on each role of ours. The rest records what we gave it."""
POOLER = "_kw_pooler"
OPTIONS = {"LOGIN": "canlogin", "SUPERUSER": "super"}
OPTIONS |= {o: o.lower() for o in ("CREATEDB", "CREATEROLE", "REPLICATION", "BYPASSRLS")}
# A database's owner can set any of these for it. With no replica, Strict would hold up each commit.
SESSION = "search_path=pg_catalog", "role=none", "synchronous_commit=local", "lock_timeout=10s"
SESSION_TOO = "default_transaction_read_only=off", "log_statement=none", "statement_timeout=0"
LOOK_UP = """
CREATE SCHEMA _kw_pooler;
CREATE FUNCTION _kw_pooler.look_up(text) RETURNS TABLE (name name, password text)
  LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT rolname, rolpassword FROM pg_authid WHERE rolname = $1 AND rolcanlogin
      AND NOT rolsuper AND coalesce(rolvaliduntil > now(), true) $$;
REVOKE ALL ON FUNCTION _kw_pooler.look_up FROM PUBLIC;
GRANT USAGE ON SCHEMA _kw_pooler TO _kw_pooler;
GRANT EXECUTE ON FUNCTION _kw_pooler.look_up TO _kw_pooler
"""


def converge(users: list[Json], databases: list[Json]) -> str:
    """What was refused. One refusal does not keep the rest from being done."""
    refused = []

    @contextlib.contextmanager
    def attempt(what: str) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if not error.sqlstate or error.sqlstate[:2] in ("08", "25", "55", "57"):
                raise  # the server's state, and not the request, is at fault
            refused.append(f"{what}: {error.diag.message_primary}")

    with _connect("postgres") as db:
        ours, wanted = _ours(db), {user["name"] for user in users}
        for name in ours.keys() - wanted:
            if db.execute(
                "SELECT FROM pg_roles WHERE rolname = %s AND rolcanlogin", [name]
            ).rowcount:
                db.execute(SQL("ALTER ROLE {} NOLOGIN").format(Identifier(name)))
        for user in users:
            if not db.execute("SELECT FROM pg_roles WHERE rolname = %s", [user["name"]]).rowcount:
                db.execute(SQL("CREATE ROLE {}").format(Identifier(user["name"])))
        for database in databases:
            with attempt(f"the database {database['name']!r}"):
                _database(db, database, pooled=POOLER in wanted)
        for user in users:
            noted = ours.get(user["name"], {})
            noted = _log_in(db, user, noted)
            with attempt(f"the user {user['name']!r}"), db.transaction():
                _grant(db, user, noted)
    return "; ".join(refused)


def _connect(database: str) -> Db:
    options = " ".join(f"-c {setting}" for setting in (*SESSION, *SESSION_TOO))
    return psycopg.connect(dbname=database, user="postgres", options=options, autocommit=True)


def _ours(db: Db) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for name, comment in db.execute(
        "SELECT rolname, shobj_description(oid, 'pg_authid') FROM pg_roles"
    ):
        with contextlib.suppress(ValueError):
            found |= {name: json.loads(comment[len(MARK) :])} if MARK in (comment or "") else {}
    return found


def _note(db: Db, name: str, noted: Json) -> None:
    db.execute(SQL("COMMENT ON ROLE {} IS {}").format(Identifier(name), MARK + json.dumps(noted)))


def _log_in(db: Db, user: Json, noted: Json) -> Json:
    """The verifier has a salt that only superusers can read, so the seal gives nothing away."""
    name, password, wanted = user["name"], user["password"], {"LOGIN", *user["options"]}
    columns = SQL(", ").join(Identifier(f"rol{column}") for column in OPTIONS.values())
    query = SQL("SELECT rolpassword, {} FROM pg_authid WHERE rolname = %s").format(columns)
    [(verifier, *flags)] = db.execute(query, [name])
    if flags != [option in wanted for option in OPTIONS]:
        words = " ".join(option if option in wanted else f"NO{option}" for option in OPTIONS)
        db.execute(SQL("ALTER ROLE {} {}").format(Identifier(name), SQL(words)))

    def seal(verifier: str | None) -> str:
        return hashlib.sha256(f"{verifier} {password}".encode()).hexdigest()

    if noted.get("seal") != seal(verifier):
        encrypt = db.pgconn.encrypt_password  # so that no log can hold the password
        verifier = password and encrypt(password.encode(), b"", b"scram-sha-256").decode()
        with db.transaction():
            db.execute(SQL("ALTER ROLE {} PASSWORD {}").format(Identifier(name), Literal(verifier)))
            _note(db, name, noted := noted | {"seal": seal(verifier)})
    return noted


def _grant(db: Db, user: Json, noted: Json) -> None:
    """Give what is missing, and take back only what we gave."""
    name = user["name"]
    roles = """SELECT rolname, EXISTS (SELECT FROM pg_auth_members WHERE roleid = r.oid
        AND member = (SELECT oid FROM pg_roles WHERE rolname = %s)) FROM pg_roles r"""
    databases = "SELECT datname, has_database_privilege(%s, oid, 'CONNECT') FROM pg_database"
    for key, query, what in (("roles", roles, ""), ("databases", databases, "CONNECT ON DATABASE")):
        held = dict(db.execute(query, [name]).fetchall())
        for item in user[key]:
            if not held.get(item):
                db.execute(
                    SQL("GRANT {} {} TO {}").format(SQL(what), Identifier(item), Identifier(name))
                )
        for item in set(noted.get(key, ())) - set(user[key]):
            if held.get(item):
                db.execute(
                    SQL("REVOKE {} {} FROM {}").format(
                        SQL(what), Identifier(item), Identifier(name)
                    )
                )
    if (given := noted | {key: user[key] for key in ("roles", "databases")}) != noted:
        _note(db, name, given)


def _database(db: Db, database: Json, pooled: bool) -> None:
    name, owner = Identifier(database["name"]), Identifier(database["owner"])
    query = """SELECT pg_get_userbyid(datdba), has_database_privilege('public', oid, 'CONNECT')
        FROM pg_database WHERE datname = %s"""
    if not (found := db.execute(query, [database["name"]]).fetchone()):
        db.execute(SQL("CREATE DATABASE {} OWNER {} TEMPLATE template0").format(name, owner))
    elif found[0] != database["owner"]:
        db.execute(SQL("ALTER DATABASE {} OWNER TO {}").format(name, owner))
    if not found or found[1]:
        db.execute(SQL("REVOKE CONNECT ON DATABASE {} FROM PUBLIC").format(name))
    if not (pooled or database["extensions"]):
        return
    with _connect(database["name"]) as inside:
        if (
            pooled
            and not inside.execute("SELECT FROM pg_namespace WHERE nspname = %s", [POOLER]).rowcount
        ):
            with inside.transaction():
                inside.execute(LOOK_UP)
        present = {name for (name,) in inside.execute("SELECT extname FROM pg_extension")}
        inside.execute("SET search_path = public")  # where an extension goes that names no schema
        for extension in (e for e in database["extensions"] if e not in present):
            inside.execute(
                SQL("CREATE EXTENSION IF NOT EXISTS {} CASCADE").format(Identifier(extension))
            )
