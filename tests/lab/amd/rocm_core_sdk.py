"""ROCm's packages in the newer layout, which have the release and the target in their names."""

from collections.abc import Sequence

from ..deb import Package
from .contents import kernel_file, programs

SERIES = "7.14"
RELEASE = "7.14.0"
VERSION = f"{RELEASE}-3"
PREFIX = f"/opt/rocm/core-{SERIES}"
TARGETS = ("gfx90a", "gfx942")
# Link, name of the alternative and target. Only amdrocm-core sets them, so the tools alone are not on the PATH.
LINKS = (
    ("/opt/rocm/core", "core", PREFIX),
    *((f"/opt/rocm/{name}", f"rocm-{name}", f"{PREFIX}/{name}") for name in ("bin", "lib")),
    *((f"/usr/bin/{name}", name, f"{PREFIX}/bin/{name}") for name in ("rocminfo", "rocm-smi", "amd-smi")),
)
LINK_SCRIPTS = {
    "postinst": "\n".join(f"update-alternatives --install {link} {name} {path} 714" for link, name, path in LINKS),
    "prerm": "\n".join(f"update-alternatives --remove {name} {path}" for _, name, path in LINKS),
}


def packages() -> list[Package]:
    tools = {f"{PREFIX}/.info/version": f"{RELEASE}\n", **programs(PREFIX, RELEASE, "rocminfo", "rocm-smi")}
    base = _package("-base", files=tools)
    amd_smi = _package("-amdsmi", files=programs(PREFIX, RELEASE, "amd-smi"))
    runtime = _package("-runtime", needs=[base], files={f"{PREFIX}/lib/libamdhip64.so": ""})
    blas_host = _package("-blas-host", needs=[runtime], files={f"{PREFIX}/lib/librocblas.so": ""})
    by_kind: dict[str, list[Package]] = {}
    for target in TARGETS:
        kernels = {f"{PREFIX}/lib/rocblas/library/{target}/{kernel_file(target)}": ""}
        blas = _package("-blas", target, [blas_host], kernels)
        core = _package("-core", target, [base, amd_smi, runtime, blas], scripts=LINK_SCRIPTS)
        dev = _package("-core-dev", target, [core])
        kinds = {"-blas": blas, "-core": core, "-core-dev": dev}
        kinds |= {"": _package("", target, [core]), "-core-sdk": _package("-core-sdk", target, [dev])}
        for kind, package in kinds.items():
            by_kind.setdefault(kind, []).append(package)
    for_one_target = [package for members in by_kind.values() for package in members]
    for_all_targets = [_package(kind, needs=members) for kind, members in by_kind.items()]
    return [base, amd_smi, runtime, blas_host, *for_one_target, *for_all_targets]


def _package(
    kind: str,
    target: str = "",
    needs: Sequence[Package] = (),
    files: dict[str, str] | None = None,
    scripts: dict[str, str] | None = None,
) -> Package:
    name = f"amdrocm{kind}{SERIES}" + (f"-{target}" if target else "")
    return Package(name, VERSION, [package.exactly for package in needs], files or {}, scripts or {})
