"""What needs Ansible and no host: the gate as a task, and inventories."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ansible_runs import site, tasks
from tests.hosts import write_host

INI = (
    "[gpu_hosts]\r\nbox ansible_connection=local gpu_expected_gfx=GFX906\r\n"
    '[gpu_hosts:vars]\r\ngpu_expected_count = "2"\r\nollama_version = v0.17.7 \r\nollama_flash_attention=yes\r\n'
)
YAML = """gpu_hosts:
  hosts: {box: {ansible_connection: local}}
  vars: {gpu_expected_gfx: gfx906, gpu_expected_count: 2, ollama_flash_attention: true, release: 0.17.7}
all:
  vars: {ollama_version: "{{ release }}"}
"""


@pytest.fixture
def gate(tmp_path):
    """Reads a simulated tree, and runs no role."""

    def run(inventory, *options, name="hosts.yml", passes=True, **arguments):
        (tmp_path / name).write_bytes(inventory.encode())
        steps = [
            {"gfxfleet.rocm.gfx_facts": {"root": str(tmp_path / "tree")}},
            {"gfxfleet.rocm.gfx_gate": {"facts": "{{ ansible_facts.amd_gpu }}", **arguments}, "register": "gate"},
            {"ansible.builtin.copy": {"content": "{{ gate.plan | to_json }}", "dest": str(tmp_path / "plan.json")}},
        ]
        local = {"inventory": tmp_path / name, "become": False, "ansible_python_interpreter": sys.executable}
        done = tasks(tmp_path, steps, *options, passes=passes, **local)
        return json.loads((tmp_path / "plan.json").read_text()) if passes else done

    write_host(tmp_path / "tree")
    return run


def test_ini_and_yaml_inventories_give_the_same_plan(gate):
    plan = gate(YAML)
    assert plan == gate(INI, name="gpu_hosts")
    assert (plan["ollama"]["version"], plan["ollama"]["backend"]) == ("0.17.7", "vulkan")


def test_options_beat_variables(gate):
    assert gate(YAML, ollama_version="0.12.3")["ollama"]["backend"] == "rocm"


def test_mistakes_are_all_named_at_once(gate):
    inventory = YAML.replace("gpu_expected_count", "gpu_expected_cout").replace("0.17.7", "0.30")
    run = gate(inventory, passes=False, olama_backend="rocm")
    assert run.says("Did you mean gpu_expected_count?") and run.says('"0.30.0"')
    assert run.says("Did you mean ollama_backend?")


def test_a_vaulted_value(gate, tmp_path):
    password = tmp_path / "password"
    password.write_text("open")
    vault = [Path(sys.executable).with_name("ansible-vault"), "encrypt_string", "--vault-password-file", password]
    secret = subprocess.run([*vault, "hunter2"], capture_output=True, text=True, check=True, input="").stdout
    inventory = YAML.partition("all:")[0] + f"all:\n  vars:\n    ollama_environment:\n      HF_TOKEN: {secret}\n"
    assert gate(inventory, "--vault-password-file", password)["ollama"]["secret_names"] == ["HF_TOKEN"]


def test_the_shipped_inventory_says_what_to_edit():
    assert site(inventory="gpu_hosts", passes=False).says("List your servers in the file gpu_hosts")
    assert site(inventory="gpu_host", passes=False).says("Completely failed to parse")
