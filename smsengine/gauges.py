"""Figures in the form that Prometheus reads."""

from collections.abc import Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric


def counter(name: str, meaning: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"smsengine_{name}", meaning, labels=labels), values)


def gauge(name: str, meaning: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"smsengine_{name}", meaning, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: float | Mapping[Any, float]) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([str(label) for label in (key if isinstance(key, tuple) else (key,))], value)
    return family
