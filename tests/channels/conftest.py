from tests.engine.conftest import quick  # noqa: F401
