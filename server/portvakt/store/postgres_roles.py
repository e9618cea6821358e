"""The role that servers use. It can add to the audit log, but change or delete none of it."""

import re
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from portvakt.store.database import Transaction
from portvakt.store.migrations import table_names
from portvakt_policies.errors import SetupError

if TYPE_CHECKING:
    from portvakt.store.postgres import PostgresDatabase

PASSWORD_VARIABLE = "PORTVAKT_SERVER_ROLE_PASSWORD"
APPEND_ONLY = ("audit_records", "audit_bodies", "audit_keys")
_RIGHTS = {
    **dict.fromkeys(APPEND_ONLY, "SELECT, INSERT"),
    **dict.fromkeys(("audit_head", "audit_shipments"), "SELECT, INSERT, UPDATE"),
    "schema_versions": "SELECT",
}


def set_up(database: "PostgresDatabase", role: str, password: str) -> None:
    """Make the role if there is none, and give it a server's rights."""
    if not re.fullmatch(r"[\w@.-]{1,63}", role, re.ASCII):
        raise SetupError("A role's name is up to 63 letters, digits and the signs _ - . @.")
    login = "LOGIN"
    if password:
        # Hashed here, so that the password cannot reach the server's log.
        with closing(database.server.connect()) as connection:
            hashed = connection.wire.encrypt_password(
                password.encode(), role.encode(), b"scram-sha-256"
            )
        login += f" PASSWORD '{hashed.decode()}'"

    def work(transaction: Transaction) -> None:
        if not transaction.row("SELECT 1 FROM pg_roles WHERE rolname = ?", (role,)):
            transaction.run(f"CREATE ROLE {_quoted(role)} {login}")
        elif password:
            transaction.run(f"ALTER ROLE {_quoted(role)} {login}")
        grant(transaction, role, table_names())
        if can_alter_log(transaction, role):
            raise SetupError(
                f"The role {role} could still change the audit log: it is a superuser, owns the "
                "tables or their schema, or has that right from another role. Name a new role."
            )

    database.write(work)


def grant(transaction: Transaction, role: str, tables: Sequence[str]) -> None:
    name = _quoted(role)
    ((schema, usable),) = transaction.rows(
        "SELECT current_schema(), has_schema_privilege(?, current_schema(), 'USAGE')", (role,)
    )
    if not usable:
        transaction.run(f"GRANT USAGE ON SCHEMA {_quoted(schema)} TO {name}")
    for table in (*tables, "schema_versions"):
        rights = _RIGHTS.get(table, "SELECT, INSERT, UPDATE, DELETE")
        transaction.run(f"REVOKE ALL ON {table} FROM {name}")
        transaction.run(f"GRANT {rights} ON {table} TO {name}")


def server_roles(transaction: Transaction) -> list[str]:
    """Those, apart from the owner, that have been allowed to add to the log."""
    rows = transaction.rows(
        "SELECT pg_get_userbyid(grantee) FROM pg_class, aclexplode(relacl)"
        " WHERE oid = 'audit_records'::regclass AND privilege_type = 'INSERT'"
        " AND grantee NOT IN (0, relowner) ORDER BY 1"
    )
    return [role for (role,) in rows]


def can_alter_log(transaction: Transaction, role: str) -> bool:
    # A member can become the other role, and a schema's owner can drop its tables.
    found = transaction.row(
        "SELECT 1 FROM pg_roles r, pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace"
        " WHERE c.oid IN (to_regclass(?), to_regclass(?), to_regclass(?))"
        " AND pg_has_role(?, r.oid, 'MEMBER') AND (r.oid IN (c.relowner, s.nspowner)"
        " OR has_any_column_privilege(r.oid, c.oid, 'UPDATE')"
        " OR has_table_privilege(r.oid, c.oid, 'DELETE, TRUNCATE, TRIGGER')) LIMIT 1",
        (*APPEND_ONLY, role),
    )
    return found is not None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
