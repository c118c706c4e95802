"""Every route of the HTTP API."""

from jitney.web.routes import crew, erasures, files, schedules, services, steering, tasks, watching

ROUTES = [
    *tasks.routes,
    *watching.routes,
    *files.routes,
    *steering.routes,
    *crew.routes,
    *erasures.routes,
    *schedules.routes,
    *services.routes,
]
