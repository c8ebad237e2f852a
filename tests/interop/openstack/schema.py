# mypy: disable-error-code="import-not-found, import-untyped"
"""Prepares the SQLite databases in db/. Each step imports only its own service."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path


def neutron() -> None:
    """Neutron's migrations do not support SQLite, so this builds from the models."""
    import sqlalchemy
    from neutron.db.migration.models import head

    with sqlalchemy.create_engine("sqlite:///db/neutron.db").begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        head.get_metadata().create_all(connection)


def nova() -> None:
    """The nova-manage steps, in one interpreter to pay for the imports once."""
    from nova.cmd import manage

    # isort: split
    from nova import config, objects

    config.parse_args(["nova-manage", "--config-file", "etc/nova.conf"])
    objects.register_all()
    manage.ApiDbCommands().sync()
    manage.CellV2Commands().map_cell0(f"sqlite:///{Path.cwd()}/db/nova_cell0.db")
    manage.DbCommands().sync()
    manage.CellV2Commands().create_cell(name="cell1")


def wal() -> None:
    """With write-ahead logging, readers and the writer do not block each other."""
    for path in Path("db").glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode = WAL")


{"neutron": neutron, "nova": nova, "wal": wal}[sys.argv[1]]()
