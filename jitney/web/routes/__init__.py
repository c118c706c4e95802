"""Every route of the HTTP API."""

from jitney.web.routes import crew, schedules, services, steering, tasks, watching

ROUTES = [*tasks.routes, *watching.routes, *steering.routes, *crew.routes, *schedules.routes, *services.routes]
