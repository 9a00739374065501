"""The review centre: certifications, signatures, templates and held messages, and the record of all reviews."""

from admin_ui.operator.reviews import deciding, reading
from admin_ui.operator.reviews.shared import area

__all__ = ["area", "deciding", "reading"]
