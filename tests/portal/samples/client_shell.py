from tests.portal.samples.shell import samples

__all__ = ["samples"]
