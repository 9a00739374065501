"""A new page or filter must not break the portal's benchmark."""

from bench.harness.engine import Engine, setup_text
from bench.portal import Operator, give_history, prepare
from smsengine import bridge


def test_every_address_that_the_benchmark_times_is_answered():
    with Engine() as engine:
        give_history(engine, 10_000, None)
        engine.apply(setup_text(engine.ports.carrier))
        engine.start()
        session, cases = bridge.run(prepare, engine)
        operator = Operator(engine.web_port, session)
        for _ in operator.browse(cases, 1):
            pass
        operator.hang_up()
    assert operator.refused == {}
    assert {"messages.index", "messages.show", "tasks.index", "reports.profit"} <= set(operator.millis)
