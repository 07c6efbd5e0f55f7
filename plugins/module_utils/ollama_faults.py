"""Known faults of Ollama, ROCm's libraries and containers. A cause comes before its consequences."""

from __future__ import annotations

from .fault import OLLAMA_GPU_GUIDE, OLLAMA_ISSUE, OLLAMA_TROUBLESHOOTING, ROCM_ISSUE, Fault

_CPU = "silent-cpu-fallback cards-unused"
_NO_CODE = f"discovery-crashed runner-crashed {_CPU}"
_DEVICE = r"/dev/(kfd|dri)[\w/:.-]*"
_PULL = r"(pull model manifest|max retries exceeded|request failed|download blob|Error: (Get|Head))"
_NETWORK = (
    r"(dial tcp|no such host|i/o time|TLS handshake|x509:|tls:|Proxy Authentication|connection reset"
    r"|server misbehaving|network is unreachable|HTTP response to HTTPS)"
)
# Ollama lists the targets from rocBLAS's files, so with none the files are missing.
_NO_TARGETS = r"\[\]"
_DEBUG = "Start Ollama with OLLAMA_DEBUG=1 and AMD_LOG_LEVEL=3, and run the doctor on the host."

OLLAMA_FAULTS = (
    Fault(
        "disk-full",
        "request",
        "A disk is full.",
        "Look with `df -h`. Free space, or point ollama_models_dir at a larger disk. Then restart Ollama, whose later "
        "pulls can fail until then.",
        OLLAMA_ISSUE + "14254",
        signs=(r"(?<!watch: )no space left on device", "not enough space on the disk", "disk quota exceeded"),
        explains="dkms-build-failed ollama-down",
    ),
    Fault(
        "container-group",
        "start",
        "The container was given a group by name, and its image has no such group.",
        "Put the numbers that `stat -c %g /dev/kfd /dev/dri/renderD*` prints in group_add.",
        OLLAMA_ISSUE + "8475",
        signs=("unable to find group", "no matching entries in group file"),
        explains="ollama-down",
    ),
    Fault(
        "render-node",
        "discovery",
        "A device node that Ollama needs is not there: the host has no such node, or the container was not given it.",
        "Compare `ls -l /dev/kfd /dev/dri/by-path` with the container's devices. Render numbers can change at a boot, "
        "so pass /dev/kfd and all of /dev/dri. If the host lacks /dev/kfd, amdgpu is not loaded.",
        "https://github.com/linuxserver/docker-kasm/issues/57",
        signs=(
            rf"{_DEVICE}\W{{0,3}}( read-write)?:? no such file or directory",
            rf"adding custom device \W{{0,3}}{_DEVICE}",
            "kfd driver not loaded",
        ),
        explains=f"boot-race ollama-down {_NO_CODE}",
    ),
    Fault(
        "kfd-permission",
        "discovery",
        "Ollama may not open /dev/kfd or a render node.",
        "Add its user to the groups that `ls -l /dev/kfd /dev/dri` shows, and restart it. Give a container their "
        "numbers in group_add (keep-groups when rootless), and under SELinux set container_use_devices.",
        OLLAMA_ISSUE + "6685",
        signs=(
            "permissions not set up properly",
            rf"{_DEVICE}.{{0,40}}permission denied",
            rf"{_DEVICE}.{{0,40}}operation not permitted",
            rf"permission denied.{{0,20}}{_DEVICE}",
            r"failed to check permission on /dev/kfd",
            r"is not member of \S+ group, the default DRM access group",
            r"avc: denied .{0,200}(hsa_device_t|/dev/kfd)",
        ),
        hints=(r"hsa_init failed with (0x)?1008", "Could not initialize Tensile host: No devices found"),
        hint_severity="error",
        explains=f"boot-race {_NO_CODE}",
    ),
    Fault(
        "wrong-override",
        "start",
        "HSA_OVERRIDE_GFX_VERSION does not suit the card.",
        "Remove it from the server's environment. If the card needs one, write three numbers, such as 10.3.0; in a "
        "Compose list, quotes become part of the value.",
        OLLAMA_ISSUE + "12915",
        signs=(r"HSA_OVERRIDE_GFX_VERSION\w* .{0,30}is invalid",),
        explains=f"tensile-missing gpu-reset gpu-memory-fault {_NO_CODE}",
    ),
    Fault(
        "gpu-hidden",
        "discovery",
        "A setting hides the GPUs from Ollama.",
        "Remove it from the server's environment. To leave a card out, use gpu_exclude.",
        OLLAMA_ISSUE + "18117",
        signs=(r"Invalid OLLAMA_LLM_LIBRARY \S+ - not found",),
        explains=f"boot-race {_CPU}",
    ),
    Fault(
        "igpu-selected",
        "start",
        "Ollama uses an integrated GPU although there are discrete cards. It slows them down, or crashes the load.",
        "List only the discrete cards in ROCR_VISIBLE_DEVICES, or in GGML_VK_VISIBLE_DEVICES for Vulkan. "
        "site.yml does that by itself.",
        OLLAMA_ISSUE + "9588",
        explains="tensile-missing runner-crashed",
        severity="warning",
    ),
    Fault(
        "tensile-missing",
        "request",
        "The rocBLAS that was loaded has no kernels for the card.",
        "Use the libraries that come with an Ollama release that was built for it, or ollama_backend: vulkan.",
        ROCM_ISSUE + "4625",
        # hipBLASLt's like message is harmless: rocBLAS then does the work.
        signs=(
            r"Cannot read (?!\S*blaslt).{0,300}TensileLibrary\S*\.(dat|yaml)(?!.*blaslt)",
            r"rocBLAS error: Could not load (?!\S*blaslt).{0,300}Tensile",
            "rocBLAS error: No hipModule",
        ),
        explains=_NO_CODE,
    ),
    Fault(
        "override-missing",
        "discovery",
        "Ollama has no ROCm code for the card, which can run a sister chip's.",
        "Set HSA_OVERRIDE_GFX_VERSION in the server's environment, or use ollama_backend: vulkan.",
        OLLAMA_GPU_GUIDE,
        explains=f"boot-race {_NO_CODE}",
    ),
    Fault(
        "gfx-unsupported",
        "discovery",
        "This Ollama has no ROCm code for the card.",
        "Run the doctor on the host, which finds the card's gfx target and the releases that serve it.",
        OLLAMA_ISSUE + "12600",
        signs=(
            rf"amdgpu (\[\d+\] gfx\w+ )?is not supported(?!.*{_NO_TARGETS})",
            r"amdgpu (\[\d+\] )?too old",
            "no rocblas support for gfx target",
        ),
        hints=(
            r"(ROCm|HIP|CUDA) error: invalid device function",
            "no kernel image is available for execution",
            "hipErrorNoBinaryForGpu",
            "HSA_STATUS_ERROR_INVALID_ISA",
        ),
        hint_severity="error",
        explains=f"boot-race {_NO_CODE}",
    ),
    Fault(
        "igpu-dropped",
        "discovery",
        "Ollama left the integrated GPU out.",
        "From 0.30.0, set OLLAMA_IGPU_ENABLE=1; site.yml does that on a host with no other card. Up to 0.12.3, give "
        "the iGPU at least 1 GiB of VRAM in the firmware.",
        OLLAMA_ISSUE + "16433",
        signs=(
            "dropping integrated GPU",
            "unsupported Radeon iGPU detected",
            r"appears to be an iGPU.{0,60}skipping",
            r"iGPU detected \[\d+\] skipping",
        ),
        explains=f"boot-race {_CPU}",
    ),
    Fault(
        "backend-missing",
        "discovery",
        "Ollama's GPU libraries are missing or do not load.",
        "Unpack the release's -rocm archive over the base one, or use the -rocm image. For Vulkan, install "
        "mesa-vulkan-drivers and use the plain image. site.yml installs what is needed.",
        OLLAMA_ISSUE + "12303",
        signs=(
            "no compatible rocm library found",
            "no suitable rocm found",
            r"(libhipblas|librocblas|libamdhip64|libggml-hip|libhsa-runtime64)\S* cannot open shared object",
            r"failed to load \S{0,200}ggml-hip\.(so|dll)",
            rf"amdgpu .{{0,20}}is not supported.{{0,400}}{_NO_TARGETS}",
            "failed to lookup supported GFX types",
        ),
        hints=(r"Dynamic LLM libraries[^\[]{1,12}\[cpu\w*( cpu\w*){0,5}\]",),
        explains=f"boot-race {_NO_CODE}",
    ),
    Fault(
        "driver-too-old",
        "discovery",
        "This Ollama's ROCm needs a newer driver.",
        "Set amdgpu_version to 30.10 or later, or use ollama_version: 0.17.7. On Windows, update AMD's driver.",
        OLLAMA_TROUBLESHOOTING,
        signs=("AMD driver is too old",),
        explains=f"discovery-timeout {_NO_CODE}",
    ),
    Fault(
        "kernel-regression",
        "request",
        "ROCm's memory query fails, as it has after kernel updates.",
        "Boot the previous kernel. Try new ones with the playbook kernel_upgrade, which keeps only a proven one.",
        OLLAMA_ISSUE + "9302",
        explains="runner-crashed",
    ),
    Fault(
        "boot-race",
        "discovery",
        "Ollama started before the driver had the cards ready, and it looks for them only once.",
        "Run `systemctl restart ollama`. If that cures it, make the service wait for its cards, as site.yml's does.",
        OLLAMA_ISSUE + "11916",
        explains=_CPU,
    ),
    Fault(
        "vulkan-half-vram",
        "start",
        "Vulkan reaches only about half of a card's VRAM. Owners of 32 GB MI50s blame the VBIOS's 16 GB BAR.",
        "Use ollama_backend: rocm on this host, and compare its VBIOS with your other cards' in the survey.",
        "https://github.com/ggml-org/llama.cpp/issues/11598",
        explains="out-of-vram partial-offload",
        severity="warning",
    ),
    Fault(
        "model-too-new",
        "request",
        "This Ollama cannot read the model, which is newer than it. Downloading it again does not help.",
        "Raise ollama_version, or choose an older model. On gfx906, releases after 0.12.3 need ollama_backend: vulkan.",
        OLLAMA_ISSUE + "16014",
        signs=(
            "wrong number of tensors; expected",
            # New releases have dropped mllama, so there the model is too old.
            r"(unknown|unsupported) model architecture(?!: '(mllama)?')",
            "unknown pre-tokenizer type",
            "requires a newer version of Ollama",
            "pull model manifest: 412",
            "not supported by your version of Ollama",
        ),
        hints=(
            r"error loading model.{0,80}(missing tensor|tensor \S+ (not found|has wrong shape)|key not found in model)",
            "error loading model hyperparameters",
            r"Error: .{0,80}unsupported architecture",
            r"has invalid ggml type \d+",
            "may be incompatible with your version of Ollama",
        ),
        hint_severity="error",
        explains="runner-crashed",
    ),
    Fault(
        "out-of-vram",
        "request",
        "A card ran out of memory. ROCm builds say CUDA in these messages.",
        "Lower ollama_context_length or ollama_num_parallel, keep VRAM free with ollama_gpu_overhead, or use a "
        "smaller model.",
        OLLAMA_ISSUE + "5913",
        signs=(
            r"(CUDA|ROCm|HIP)( error| error \d+ at \S+)?:? out of memory",
            r"(cuda|hip)Malloc failed",
            "hipErrorOutOfMemory",
            r"Out_?Of_?Device_?Memory",
            r"(unable|failed) to allocate (ROCm\d+|Vulkan\d+|backend) buffer",
            r"Device memory allocation of size \d+ failed",
            "Not enough memory for command submission",
            "reported out-of-memory during startup",
        ),
        hints=("failed to allocate (compute (pp )?buffers|buffer for kv cache)",),
        hint_severity="error",
        explains="runner-crashed",
    ),
    Fault(
        "out-of-memory",
        "request",
        "The model does not fit in VRAM and system memory together.",
        "Use a smaller model or ollama_context_length.",
        OLLAMA_TROUBLESHOOTING,
        signs=(
            r"model requires more system memory \(",
            "model request too large for system",
            r"Out of memory: Killed process \d+ \((ollama|llama)",
        ),
        explains="runner-crashed",
    ),
    Fault(
        "proxy",
        "request",
        "The server cannot reach the registry. It is the server that downloads, so a client's proxy does not count.",
        "Behind a proxy, put HTTPS_PROXY in ollama_environment, leave HTTP_PROXY unset, and install the proxy's "
        "certificate on the host. Otherwise check the host's DNS and route.",
        OLLAMA_ISSUE + "1546",
        signs=(rf"{_PULL}.{{0,1500}}{_NETWORK}(?!.*retrying)", r"proxyconnect tcp(?!.*retrying)"),
        hints=(
            "max retries exceeded: (unexpected )?EOF",
            r"pull model manifest: (on pull registry responded with code )?40[37]\b",
            r"pull model manifest: .{0,500}(Forbidden|EOF|deadline exceeded|Bad Gateway|Service Unavailable)",
        ),
        hint_severity="error",
    ),
    Fault(
        "port-in-use",
        "start",
        "Another program, most often a second Ollama, has the server's port.",
        "Find it with `ss -ltnp`. Stop it, or set ollama_port.",
        OLLAMA_TROUBLESHOOTING,
        signs=(r"Error: listen tcp \S+ bind: (address already in use|Only one usage)",),
        explains="ollama-down",
    ),
    Fault(
        "discovery-crashed",
        "discovery",
        "Ollama's test of a GPU crashed, so it left that GPU out.",
        f"Ignore its hint to unset variables unless an override is set. {_DEBUG}",
        OLLAMA_ISSUE + "15762",
        signs=(
            r"failure during (llama-server )?GPU discovery(?!.*(timeout|deadline|cancel))",
            "filtering device which didn't fully initialize",
        ),
        symptom=True,
    ),
    Fault(
        "discovery-timeout",
        "discovery",
        "Ollama's search for GPUs timed out. From 0.18.0, a driver older than ROCm 7's does that; so does a hung one.",
        "Run the doctor on the host, which checks the driver and the kernel log.",
        OLLAMA_TROUBLESHOOTING,
        signs=(
            r"failure during (llama-server )?GPU discovery.*(timeout|deadline)",
            "GPU discovery watchdog timed out",
            "llama-server discovery: timed out",
        ),
        symptom=True,
    ),
    Fault(
        "runner-crashed",
        "request",
        "The process that runs the model crashed or did not start.",
        _DEBUG,
        OLLAMA_TROUBLESHOOTING,
        signs=(
            r"\b(ROCm|CUDA|HIP) error: ",
            r"\brocBLAS error: (?!\S*.{0,30}blaslt)",
            r"(llama runner|llama-server) process (has terminated|no longer running)",
            "model runner has unexpectedly stopped",
            r"timed out waiting for (llama runner|llama-server) to start(?!: context canceled)",
        ),
        symptom=True,
    ),
    Fault(
        "ollama-down",
        "start",
        "Ollama does not answer.",
        "Read `systemctl status ollama` or `docker ps -a`, and start it.",
        OLLAMA_TROUBLESHOOTING,
        signs=("could not connect to (ollama|a running Ollama)", "ollama server not responding"),
    ),
    Fault(
        "silent-cpu-fallback",
        "start",
        "Ollama computes on the CPU.",
        f"Check that it can open /dev/kfd and the render nodes, and that it has its GPU libraries. {_DEBUG}",
        OLLAMA_ISSUE + "10691",
        symptom=True,
    ),
    Fault(
        "partial-offload",
        "start",
        "Part of the model runs on the CPU, which sets its speed.",
        "Use a smaller model or ollama_context_length, free the VRAM, or accept it with ollama_allow_spill: true.",
        OLLAMA_ISSUE + "15749",
    ),
    Fault(
        "cards-unused",
        "start",
        "Ollama uses fewer cards than the host has.",
        f"If that is not meant, restart Ollama and look at its *_VISIBLE_DEVICES variables. {_DEBUG}",
        OLLAMA_GPU_GUIDE,
        severity="warning",
    ),
    Fault(
        "proof-failed",
        "start",
        "This start of the server failed its proof.",
        "For a card that answers wrongly, check its cooling or leave it out with gpu_exclude. Then run site.yml.",
        OLLAMA_TROUBLESHOOTING,
    ),
    Fault(
        "unknown-fault",
        "start",
        "These lines look wrong, and match no known fault.",
        "Search the trackers with the links. For a new report, make a bundle with gfx_doctor_bundle.",
        OLLAMA_TROUBLESHOOTING,
        severity="warning",
        symptom=True,
    ),
    Fault(
        "could-not-tell",
        "start",
        "Could not tell whether the GPU is used.",
        "Restart Ollama, load a model, and give the doctor the log from that start on.",
        OLLAMA_TROUBLESHOOTING,
        severity="warning",
    ),
)
