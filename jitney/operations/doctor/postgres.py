"""Whether PostgreSQL keeps what it acknowledges, also through a failover."""

from jitney.operations.doctor.check import Check
from jitney_core.store.postgres_session import Session

_SETTINGS = """
SELECT current_setting('fsync'), current_setting('autovacuum'), current_setting('synchronous_standby_names'),
    (SELECT count(*) FROM pg_stat_replication)
"""


async def examine_postgres(url: str) -> list[Check]:
    session = Session(url)
    try:
        [(fsync, autovacuum, synchronous, standbys)] = await session.fetch(_SETTINGS)
    finally:
        session.close()
    checks = []
    if fsync != "on":
        checks.append(Check("store fsync", "fault", "It is off, so a power cut loses commits.", "Set fsync = on."))
    if standbys and not synchronous:
        finding = "No standby is synchronous, so a failover loses the latest commits and halts the crew."
        checks.append(Check("store failover", "warning", finding, "Set synchronous_standby_names."))
    if autovacuum != "on":
        finding = "It is off, so the space of expired tasks is never used again."
        checks.append(Check("store autovacuum", "fault", finding, "Set autovacuum = on."))
    waits = " and its synchronous standby" if synchronous else ""
    return checks or [Check("store durability", "ok", f"Each commit waits for the server's disk{waits}.")]
