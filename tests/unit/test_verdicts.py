"""The log reader and the judge. The lines are written here, in the formats of Ollama's source."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gfxfleet.rocm.plugins.module_utils import ollama_log
from ansible_collections.gfxfleet.rocm.plugins.module_utils.verdicts import Observation, judge_load, judge_start
from tests.hosts import FIRST, SECOND
from tests.shared import SHARED, needs_shared

MIB = 1 << 20
BLOB = "c" * 64
LISTENING = 'level=INFO msg="Listening on 127.0.0.1:11434 (version 0.12.3)"'
BEGIN = f'level=INFO msg="starting runner" cmd="/x/ollama runner --model /m/blobs/sha256-{BLOB} --port 1"'
CARDS = [{"pci": FIRST, "uuid": "GPU-01"}, {"pci": SECOND, "uuid": "GPU-02"}]
ON_CPU = 'msg="inference compute" id=cpu library=cpu compute="" pci_id=""'
ALL_IN_VRAM = {"size": 900 * MIB, "size_vram": 900 * MIB}


def found(id, library="rocm", pci=""):
    return f'level=INFO msg="inference compute" id={id} filter_id="" library={library} name="a b=c" pci_id="{pci}"'


def buffer(device, mib, kind="model"):
    return f"load_tensors: {device:>12} {kind} buffer size = {mib:8.2f} MiB"


def start_verdicts(lines, backend="rocm", cards=CARDS):
    return [finding.verdict for finding in judge_start(ollama_log.parse(lines), backend, cards)]


def load_verdict(lines, listing=ALL_IN_VRAM, kernel=1200 * MIB, backend="rocm", embedding=50 * MIB):
    load = ollama_log.parse([LISTENING, BEGIN, *lines]).last_load(BLOB)
    findings = judge_load(Observation("m", load, listing, kernel, embedding), backend)
    return findings[0].verdict if findings else "gpu"


@pytest.mark.parametrize(
    ("lines", "backend", "expected"),
    [
        ([found("GPU-01"), found("GPU-02")], "rocm", []),
        ([found("GPU-01", "ROCm", "0d:00.0"), found("1", "ROCm", "86:00.0")], "rocm", []),
        ([found("aa-bb", "Vulkan", SECOND), found("cc-dd", "Vulkan", FIRST)], "vulkan", []),
        ([found("0", "Vulkan"), found("1", "Vulkan")], "vulkan", []),
        ([ON_CPU], "rocm", ["cpu"]),
        ([found("GPU-01")], "rocm", ["wrong-cards"]),
        ([found("GPU-01"), found("GPU-03")], "rocm", ["wrong-cards"]),
        ([found("GPU-01"), found("GPU-02"), found("2")], "rocm", ["wrong-cards"]),
        ([found("0", "Vulkan"), found("1", "Vulkan")], "rocm", ["wrong-cards"]),
        ([found("0", "HIP9")], "rocm", ["unverified"]),
        ([], "rocm", ["unverified"]),
    ],
)
def test_start(lines, backend, expected):
    assert start_verdicts(lines, backend) == expected


def test_a_card_that_ollama_lacks_is_named():
    (finding,) = judge_start(ollama_log.parse([found("GPU-01")]), "rocm", CARDS)
    assert f"{SECOND} vanished at Ollama" in finding.message


def test_only_the_current_start_counts():
    good, bad = [LISTENING, found("GPU-01"), found("GPU-02")], [LISTENING, ON_CPU]
    assert (start_verdicts(good + bad), start_verdicts(bad + good)) == (["cpu"], [])


HEALTHY = [buffer("CPU_Mapped", 48), buffer("ROCm0", 800), buffer("ROCm0", 64, "KV"), buffer("ROCm_Host", 9, "compute")]


@pytest.mark.parametrize(
    ("lines", "other", "expected"),
    [
        (HEALTHY, {}, "gpu"),
        ([buffer("Vulkan_Host", 48), buffer("Vulkan1", 800)], {"backend": "vulkan"}, "gpu"),
        (
            ['msg="model weights" device=ROCm0 size="0.8 GiB"', 'msg="model weights" device=CPU size="48.0 MiB"'],
            {},
            "gpu",
        ),
        (['msg="model weights" buffer=ROCm0 size="800.0 MiB"'], {}, "gpu"),
        (["offloaded 33/33 layers to GPU", buffer("CPU_Mapped", 848)], {"kernel": 0}, "cpu"),
        ([buffer("ROCm_Host", 848)], {}, "cpu"),
        (["offloaded 33/33 layers to GPU", buffer("CPU_Mapped", 300), buffer("ROCm0", 548)], {}, "partial"),
        ([*HEALTHY, buffer("CPU", 64, "KV")], {}, "partial"),
        (HEALTHY, {"listing": {"size": 900, "size_vram": 800}}, "partial"),
        (HEALTHY, {"kernel": 0}, "not-in-vram"),
        (HEALTHY, {"backend": "vulkan"}, "wrong-cards"),
        (HEALTHY, {"kernel": None}, "unverified"),
        (["weights went somewhere"], {}, "unverified"),
        ([buffer("CPU_Mapped", 48), buffer("HIP0", 800)], {}, "unverified"),
        (["weights went somewhere"], {"kernel": 0}, "not-in-vram"),
        (["weights went somewhere"], {"listing": {"size": 900, "size_vram": 0}}, "cpu"),
    ],
)
def test_load(lines, other, expected):
    assert load_verdict(lines, **other) == expected


def test_an_earlier_loads_lines_do_not_count():
    assert load_verdict([*HEALTHY, BEGIN, buffer("CPU_Mapped", 848)]) == "cpu"
    assert load_verdict([buffer("CPU_Mapped", 848), BEGIN, *HEALTHY]) == "gpu"


def real_lines(case):
    return (SHARED / "cases" / case / "ollama.log").read_text().splitlines()


@needs_shared
def test_real_users_logs():
    card = [{"pci": FIRST, "uuid": "GPU-a000000000000001"}]
    assert start_verdicts(real_lines("ok-mi50-rocm"), cards=card) == []
    assert start_verdicts(real_lines("mi50-discovery-runner-crashed"), cards=card) == ["cpu"]
    assert load_verdict(real_lines("partial-offload-42-of-43"), kernel=4 << 30, embedding=None) == "partial"
    assert "failed to initialize ROCm" in ollama_log.parse(real_lines("found-at-start-lost-at-load")).trouble[0]


@given(st.lists(st.text(max_size=30) | st.sampled_from([BEGIN, "inference compute ", *HEALTHY]), max_size=8))
def test_no_log_passes_without_the_kernel(pieces):
    assert load_verdict([*pieces, "".join(pieces)], kernel=0) != "gpu"
