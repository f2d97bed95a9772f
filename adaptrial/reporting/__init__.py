"""Results → one document model → HTML, PDF and Word. It computes no statistic."""

from adaptrial.reporting.report import Report

__all__ = ["Report"]
