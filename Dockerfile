FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY server server
COPY tools tools
COPY policies policies
RUN python -m venv /opt/portvakt \
    && /opt/portvakt/bin/pip install --no-cache-dir ".[postgres,stripe,s3]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/portvakt portvakt \
    && chmod 700 /var/lib/portvakt
COPY --from=build /opt/portvakt /opt/portvakt
ENV PATH=/opt/portvakt/bin:$PATH PORTVAKT_HOME=/var/lib/portvakt
USER 10001
VOLUME /var/lib/portvakt
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["portvakt"]
CMD ["serve", "--policy", "/etc/portvakt/policy.toml", "--http", "0.0.0.0:8000"]
