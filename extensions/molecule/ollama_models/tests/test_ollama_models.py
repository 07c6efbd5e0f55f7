import json

OLLAMA = "env OLLAMA_HOST=127.0.0.1:11500 ollama"


def test_the_derived_model_is_quantised_loaded_and_answers(server):
    assert "Q4_K_M" in server.check_output(f"{OLLAMA} show terse")
    assert server.check_output(f"{OLLAMA} show --template terse").startswith("{{ range .Messages }}")
    assert "Forever" in server.check_output(f"{OLLAMA} ps")
    assert "Paris" in server.check_output(f"{OLLAMA} run terse 'What is the capital of France?' </dev/null")


def test_only_the_quantised_weights_are_left(server):
    assert len(server.check_output("find /srv/models -type f -size +1M").splitlines()) == 1
    record = json.loads(server.file("/var/lib/gfxfleet/models.json").content_string)
    assert (record["format"], sorted(record["made"])) == (1, ["smollm2:135m", "terse:latest"])
