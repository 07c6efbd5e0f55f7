"""ROCm's packages in the classic layout."""

from typing import NamedTuple

from ..deb import Package
from .contents import kernel_file, programs
from .versions import packed


class Release(NamedTuple):
    """Only rocm-core and the meta packages start their version with ROCm's. The parts start with their own."""

    build: int
    rocm_smi: str
    amd_smi: str
    rocblas: str
    targets: str


TARGETS = "908 90a 942 1030 1100 1101 1102 1200 1201"
RELEASES = {
    "6.3.3": Release(74, "7.4.0", "25.1.0", "4.3.0", f"900 906 940 941 {TARGETS}"),
    "6.4.4": Release(129, "7.7.0", "25.5.1", "4.4.1", TARGETS),
    "7.1.1": Release(38, "7.8.0", "26.2.0", "5.1.1", f"{TARGETS} 950 1150 1151"),
    "7.2.4": Release(93, "7.8.0", "26.2.2", "5.2.0", f"{TARGETS} 950 1150 1151"),
}


def packages(name: str, ubuntu: str) -> list[Package]:
    release = RELEASES[name]
    prefix = f"/opt/rocm-{name}"
    suffix = f".{packed(name)}-{release.build}~{ubuntu}"
    scripts = {
        "postinst": f"update-alternatives --install /opt/rocm rocm {prefix} {packed(name)}",
        "prerm": f"update-alternatives --remove rocm {prefix}",
    }
    core = Package("rocm-core", name + suffix, [], {f"{prefix}/.info/version": f"{name}-{release.build}\n"}, scripts)

    def part(package: str, version: str, files: dict[str, str]) -> Package:
        return Package(package, version + suffix, [core.name], files)

    def meta(package: str, *members: Package) -> Package:
        return Package(package, name + suffix, [member.exactly for member in (core, *members)])

    kernels = {f"{prefix}/lib/rocblas/library/{kernel_file(f'gfx{target}')}": "" for target in release.targets.split()}
    rocminfo = part("rocminfo", "1.0.0", programs(prefix, name, "rocminfo"))
    rocm_smi = part("rocm-smi-lib", release.rocm_smi, programs(prefix, name, "rocm-smi"))
    amd_smi = part("amd-smi-lib", release.amd_smi, programs(prefix, name, "amd-smi"))
    rocblas = part("rocblas", release.rocblas, kernels)
    runtime = meta("rocm-hip-runtime", rocminfo)
    libraries = meta("rocm-hip-libraries", runtime, rocblas, rocm_smi)
    sdk = meta("rocm-hip-sdk", libraries)
    return [core, rocminfo, rocm_smi, amd_smi, rocblas, runtime, libraries, sdk, meta("rocm", sdk, amd_smi)]
