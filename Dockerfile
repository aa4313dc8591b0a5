# This file has not been built or tested by the project. docs/deployment.md says how it is meant to be run.
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/ctxmode && /opt/ctxmode/bin/pip install --no-cache-dir "/source[postgres]"

FROM python:3.12-slim
COPY --from=build /opt/ctxmode /opt/ctxmode
RUN useradd --uid 10001 --no-create-home ctxmode && install -d -o ctxmode -m 700 /data
USER 10001
ENV PATH=/opt/ctxmode/bin:$PATH XDG_DATA_HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["ctxmode"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
