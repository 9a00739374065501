"""The review centre: certifications, signatures, templates and held messages, and the record of all reviews."""
