"""Files of rows as people save them: CSV, TSV, JSON, JSON Lines and plain lines."""

from jitney_core.rows.reading import parse_rows, read_rows
from jitney_core.rows.row import Columns, Row, blaming
from jitney_core.rows.writing import check_writable, write_rows

__all__ = ["Columns", "Row", "blaming", "check_writable", "parse_rows", "read_rows", "write_rows"]
