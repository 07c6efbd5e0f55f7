"""What the ROCm stand-ins contain."""


def programs(prefix: str, release: str, *names: str) -> dict[str, str]:
    """Programs that only say which release they belong to."""
    return {f"{prefix}/bin/{name}": f"#!/bin/sh\necho '{name} of ROCm {release} (lab stand-in)'\n" for name in names}


def kernel_file(target: str) -> str:
    return f"TensileLibrary_lazy_{target}.dat"
