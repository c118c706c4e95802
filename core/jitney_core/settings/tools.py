from typing import Literal, Self

from pydantic import Field, model_validator

from jitney_core.settings.section import Section


class McpServer(Section):
    """One `[tools.mcp.NAME]` table. `${VARIABLE}` in its values is read from the environment."""

    command: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = Field(default_factory=dict)
    prefix: str = ""
    """Put before the name of each of its tools."""
    only: list[str] | None = None
    """The tools to take, by the server's own names. Unset: all."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('give either command = ["program", "argument"] or url = "https://host/mcp"')
        if (self.url and self.env) or (self.command and self.headers):
            raise ValueError("env goes with a command, and headers with a url")
        return self


class ToolSettings(Section):
    """The `[tools]` table."""

    timeout_seconds: float = Field(default=60, gt=0)
    """For a tool that sets no timeout of its own."""
    files: list[str] = Field(default_factory=list)
    """YAML files, folders of them, or patterns."""
    mcp: dict[str, McpServer] = Field(default_factory=dict)
    builtin: list[Literal["calculate", "search", "query_db"]] = Field(default_factory=list)
    database: str = ""
    """The URL of the database that `query_db` reads."""
    database_tenants: list[str] = Field(default_factory=lambda: [""])
    """The tenants that `query_db` serves, each of which sees every row. "" stands for no tenant, and "*" for all."""
    max_rows: int = Field(default=1_000, ge=1)
    """Of any SQL tool's result."""
    max_waiting: int = Field(default=10_000, ge=1)
    """How many calls to one tool may wait for its limits at each instance."""
    breaker_seconds: float = Field(default=10, gt=0)
    """How long an open breaker waits before it lets one call through."""

    @model_validator(mode="after")
    def _database_for_queries(self) -> Self:
        if "query_db" in self.builtin and not self.database:
            raise ValueError('query_db needs a database, such as database = "sqlite:///shop.db"')
        return self

    @property
    def has_sources(self) -> bool:
        """There are tools to serve even with no app."""
        return bool(self.files or self.mcp or self.builtin)
