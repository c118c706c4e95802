# One image for every role. Build your own on it, or replace the example below with your app.
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/jitney && /opt/jitney/bin/pip install --constraint constraints.txt '.[a2a,documents,models,openapi,postgres,soap,telemetry,tools,web]'

FROM python:3.11-slim
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 jitney && install --directory --owner jitney /app /data /models
COPY --from=build /opt/jitney /opt/jitney
ENV PATH=/opt/jitney/bin:$PATH HF_HOME=/models PYTHONUNBUFFERED=1
WORKDIR /app
COPY examples/support_desk examples/support_desk
USER 1000
CMD ["jitney", "serve"]
