def test_the_host_was_not_rebooted(server):
    assert server.check_output("cat /proc/sys/kernel/random/boot_id") == server.check_output("cat /root/boot_id")
    assert not server.file("/var/lib/gfxfleet/reboot.json").exists


def test_the_notice_gives_the_cause_and_the_way_on(server):
    notice = server.file("/root/notice").content_string
    assert notice == "A reboot is pending: iommu=pt is not yet in effect. Set reboot_allowed: true."
