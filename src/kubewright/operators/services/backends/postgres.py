"""Databases on any PostgreSQL server, through a role that need not be a superuser.

A role carries the mark as its comment, and a database is ours if that role owns it.
"""

import ssl
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

import kubewright as kw
from kubewright.operators.services.backends.blocking import TIMEOUT, Blocking, threaded
from kubewright.operators.services.backends.protocols import TAG, Databases, Id, later
from kubewright.operators.services.kinds import Address

Db = psycopg.Connection[Any]

# A database's owner can set each of these for it, and so for us.
SESSION = "search_path=pg_catalog", "role=none", "default_transaction_read_only=off"
LIMITS = "lock_timeout=10s", "statement_timeout=5min"


class Postgres(Blocking):
    def __init__(self, address: Address, password: str) -> None:
        super().__init__()
        self.login: dict[str, Any] = {"host": address.host, "port": address.port}
        self.login |= {"user": address.username, "password": password, "sslmode": address.sslmode}
        self.login["options"] = " ".join(f"-c {setting}" for setting in (*SESSION, *LIMITS))
        if address.sslmode.startswith("verify"):
            public = ssl.get_default_verify_paths().cafile
            self.login["sslrootcert"] = self.file_of(address.ca_pem) if address.ca_pem else public

    def verdict(self, error: Exception) -> Exception | None:
        if not isinstance(error, psycopg.Error):
            return None
        said = error.diag.message_primary or str(error).partition("\n")[0]
        if "authentication failed" in said:  # libpq gives no code before a session begins
            return kw.Failed("Unauthorized", said)
        if not error.sqlstate or error.sqlstate[:2] in ("08", "25", "40", "53", "55", "57"):
            return later("Unreachable" if not error.sqlstate else "Busy", said)
        return kw.Failed("Refused", said)

    @threaded
    def mark_of(self, name: str) -> str | None:
        """A role that is ours, and has no database, counts as absent."""
        with self._connect() as db:
            query = "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = %s"
            owner, mark = db.execute(query, [name]).fetchone(), _mark(db, name)
        if owner:
            return mark or "" if owner[0] == name else ""
        return "" if mark == "" else None

    @threaded
    def provide(self, id: Id) -> None:
        """It is closed until PUBLIC has lost its right to connect."""
        name = Identifier(id.name)
        with self._connect() as db:
            if (mark := _mark(db, id.name)) is None:
                with db.transaction():
                    db.execute(SQL("CREATE ROLE {} LOGIN").format(name))
                    db.execute(SQL("COMMENT ON ROLE {} IS {}").format(name, f"{TAG}={id.mark}"))
            elif mark != id.mark:
                raise kw.Failed("Conflict", f"the role {id.name} is not ours")
            query = "SELECT FROM pg_roles WHERE rolname = %s AND NOT rolcanlogin"
            if db.execute(query, [id.name]).rowcount:
                db.execute(SQL("ALTER ROLE {} LOGIN").format(name))
            if db.execute("SELECT WHERE NOT pg_has_role(%s, 'USAGE')", [id.name]).rowcount:
                db.execute(SQL("GRANT {} TO CURRENT_USER").format(name))
            query = """SELECT has_database_privilege('public', oid, 'CONNECT'), datallowconn
                FROM pg_database WHERE datname = %s"""
            if not (found := db.execute(query, [id.name]).fetchone()):
                options = "TEMPLATE template0 ENCODING 'UTF8' ALLOW_CONNECTIONS false"
                db.execute(SQL(f"CREATE DATABASE {{0}} OWNER {{0}} {options}").format(name))
            if found != (False, True):
                db.execute(SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(name))
                db.execute(SQL("ALTER DATABASE {} ALLOW_CONNECTIONS true").format(name))

    @threaded
    def admits(self, name: str, password: str) -> bool:
        try:
            self._connect(name, user=name, password=password).close()
        except psycopg.OperationalError as error:
            if "password" not in str(error):
                raise
            return False
        return True

    @threaded
    def set_password(self, name: str, password: str) -> None:
        with self._connect() as db:  # hashed here, so that no log can hold it
            hashed = db.pgconn.encrypt_password(password.encode(), b"", b"scram-sha-256").decode()
            db.execute(SQL("ALTER ROLE {} PASSWORD {}").format(Identifier(name), hashed))

    @threaded
    def add_extensions(self, name: str, extensions: Sequence[str]) -> None:
        with self._connect(name) as db:
            present = {found for (found,) in db.execute("SELECT extname FROM pg_extension")}
            db.execute("SET search_path = public")  # where one goes that names no schema
            for extension in (e for e in extensions if e not in present):
                db.execute(SQL("CREATE EXTENSION IF NOT EXISTS {}").format(Identifier(extension)))

    @threaded
    def delete(self, id: Id) -> None:
        with self._connect() as db:
            if _mark(db, id.name) == id.mark:
                db.execute(SQL("DROP DATABASE IF EXISTS {} (FORCE)").format(Identifier(id.name)))
                try:
                    db.execute(SQL("DROP ROLE {}").format(Identifier(id.name)))
                except psycopg.errors.DependentObjectsStillExist:  # someone else granted it a right
                    db.execute(
                        SQL("ALTER ROLE {} NOLOGIN PASSWORD NULL").format(Identifier(id.name))
                    )

    def _connect(self, database: str = "postgres", **other: str) -> Db:
        login: dict[str, Any] = {"dbname": database, "connect_timeout": TIMEOUT // 3}
        login |= self.login | other
        return psycopg.connect(**login, autocommit=True, tcp_user_timeout=TIMEOUT * 1000)


def _mark(db: Db, role: str) -> str | None:
    query = (
        "SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = %s"
    )
    found = db.execute(query, [role]).fetchone()
    return str(found[0]).partition(f"{TAG}=")[2] if found else None


def connect(address: Address, password: str) -> Databases:
    return Postgres(address, password)
