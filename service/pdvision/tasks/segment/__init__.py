"""Cutting objects out of a photo: `segment`."""

from pdvision.tasks.segment.segment import SEGMENT

__all__ = ["SEGMENT"]
