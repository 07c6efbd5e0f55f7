import json

from tests.lab import Lab


def test_the_plan(server):
    plan = json.loads(server.file("/tmp/plan.json").content_string)
    assert (plan["ollama"]["version"], plan["ollama"]["backend"]) == ("0.12.3", "rocm")
    assert [card["gfx"] for card in plan["cards"]["used"]] == ["gfx906", "gfx906"]
    assert len(plan["cards"]["left_out"]) == 1


def test_nothing_was_fetched_or_written(server):
    assert Lab.attach().mirror.requests() == []
    assert server.check_output("find /etc /opt /usr /var -name '*gfxfleet*'") == ""
