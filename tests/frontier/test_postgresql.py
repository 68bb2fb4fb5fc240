import socket

import pytest
from sqlalchemy import make_url

from browsercrawl.frontier.database import Database, make_postgresql_url
from browsercrawl.util.retry import OutageError

pytest.importorskip("psycopg")


def test_connection_refusal_is_outage_for_any_database_name():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        server = f"postgresql://me@127.0.0.1:{unused_socket.getsockname()[1]}/password_study"
        with pytest.raises(OutageError):
            Database(make_postgresql_url(server, "crawl"), writable=False)


@pytest.mark.outside
def test_server_default_isolation_is_overridden(postgres):
    strict = {"options": "-c default_transaction_isolation=serializable"}
    server = make_url(postgres.url).update_query_dict(strict).render_as_string(hide_password=False)
    database = Database(make_postgresql_url(server, "isolation"), writable=True, create=True)
    with database.begin_write(durable=False) as connection:
        level = connection.exec_driver_sql("SHOW transaction_isolation").scalar()
    database.close()
    assert level == "read committed"
