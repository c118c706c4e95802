"""Every route of the HTTP API."""

from jitney.web.routes import crew, services, steering, tasks, watching

ROUTES = [*tasks.routes, *watching.routes, *steering.routes, *crew.routes, *services.routes]
