"""A driver and a release that change in one run."""

from tests import driver_state as state
from tests import service
from tests.ansible_runs import site


def test_both_go_back_and_one_proof_judges_them(kernel_lab):
    _, host, _ = kernel_lab
    site(reboot_allowed=True)
    host.set_faults(lose_gpu_on_driver=["6.16.13"])
    newer = {"amdgpu_version": "30.30.4", "ollama_version": "0.24.0", "ollama_backend": "vulkan"}
    assert site(passes=False, reboot_allowed=True, **newer).line().split(" | ")[-4:] == [
        "FAILED: the model ran on the CPU",
        "rolled back to Ollama 0.12.3 (rocm) and its settings",
        "the previous driver is restored",
        "the host is proven again",
    ]
    assert state.loaded_module(host) == "inbox" and service.api(host, "/api/version") == {"version": "0.12.3"}
