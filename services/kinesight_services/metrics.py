"""What Prometheus reads at /metrics."""

from collections.abc import Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from kinesight.events.cameras import CameraStatus, Health
from kinesight.jobs.attempts import Report

_BUCKET_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600, 36000)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.queue_depth = Gauge(
            "kinesight_queue_depth", "Jobs that wait for a worker.", registry=registry
        )
        self.running = Gauge(
            "kinesight_jobs_running", "Jobs that a worker holds.", registry=registry
        )
        self.stage_seconds = Histogram(
            "kinesight_stage_seconds",
            "Time in each stage: upload, queue, prediction, or a kind of job.",
            ["stage"],
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        self.jobs = Counter(
            "kinesight_jobs", "Jobs that ended.", ["kind", "outcome"], registry=registry
        )
        self.failures = Counter(
            "kinesight_failures", "Failed jobs, by error code.", ["code"], registry=registry
        )
        self.lost_workers = Counter(
            "kinesight_lost_workers", "Tasks that crashed or fell silent.", registry=registry
        )
        self.refusals = Counter(
            "kinesight_request_errors", "Error answers, by code.", ["code"], registry=registry
        )
        self.cameras = Gauge(
            "kinesight_cameras", "Cameras, by their health.", ["health"], registry=registry
        )
        self.waiting_alerts = Gauge(
            "kinesight_waiting_alerts", "Alerts that no receiver has taken.", registry=registry
        )

    def describe(self, cameras: Sequence[CameraStatus]) -> None:
        for health in get_args(Health):
            self.cameras.labels(health).set(sum(each.health == health for each in cameras))
        self.waiting_alerts.set(sum(each.waiting_alerts for each in cameras))

    def count(self, report: Report) -> None:
        self.stage_seconds.labels(report.kind).observe(report.work_seconds)
        if report.queue_seconds is not None:
            self.stage_seconds.labels("queue").observe(report.queue_seconds)
        if report.outcome != "paused":
            self.jobs.labels(report.kind, report.outcome).inc()
        if report.code:
            self.failures.labels(report.code).inc()
