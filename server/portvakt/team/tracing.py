"""OpenTelemetry traces, set up by that project's own environment variables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from portvakt_policies.errors import SetupError


@contextmanager
def exporting(environment: Mapping[str, str]) -> Iterator[bool]:
    """Gives whether spans are being exported."""

    def setting(name: str) -> str:
        prefix = "OTEL_EXPORTER_OTLP"
        return environment.get(f"{prefix}_TRACES_{name}") or environment.get(f"{prefix}_{name}", "")

    if not setting("ENDPOINT") or environment.get("OTEL_TRACES_EXPORTER") == "none":
        yield False
        return
    if setting("PROTOCOL") not in ("", "http/protobuf"):
        raise SetupError(
            "Traces go out as http/protobuf only. Set OTEL_EXPORTER_OTLP_PROTOCOL to that, "
            "and name the collector's HTTP port, usually 4318."
        )
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise SetupError(
            "An OTLP endpoint is set, but the exporter is missing. Install portvakt[otel]."
        ) from None
    name = environment.get("OTEL_SERVICE_NAME") or "portvakt"
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield True
    finally:
        provider.shutdown()
