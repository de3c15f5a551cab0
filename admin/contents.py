"""All that a store holds: the core's tables, and those of optional capabilities."""

from .. import capabilities
from ..store.sql.tables import metadata

TABLES = [*metadata.sorted_tables, *capabilities.TABLES]
EVENT_HOLDS = capabilities.EVENT_HOLDS
OWNED = capabilities.OWNED
OF_CALLERS = capabilities.OF_CALLERS
