def test_the_firmware_is_installed(server):
    assert server.package("firmware-amd-graphics").is_installed
    assert "vega20" in server.check_output("ls /usr/lib/firmware/amdgpu")


def test_apt_accepts_the_added_source(server):
    assert server.file("/etc/apt/sources.list.d/gfxfleet-firmware.sources").contains("non-free-firmware")
    update = server.run("apt-get update")
    assert (update.rc, update.stderr) == (0, "")


def test_the_module_loads_at_boot(server):
    assert server.file("/etc/modules-load.d/gfxfleet-amdgpu.conf").contains("^amdgpu$")
