RULES = "/etc/udev/rules.d/70-gfxfleet-amdgpu.rules"


def test_udev_accepts_the_rules(server):
    assert server.run(f"udevadm verify {RULES}").rc == 0
    assert server.file(RULES).content_string.count('GROUP:="render", MODE:="0660"') == 2


def test_only_the_named_user_may_use_the_cards(server):
    assert {"render", "video"} <= set(server.user("operator1").groups)
    assert server.run("runuser -u operator1 -- test -w /dev/kfd").rc == 0
    assert server.run("runuser -u bystander -- test -w /dev/kfd").rc == 1


def test_a_login_gets_the_memlock_limit(server):
    # From a lower soft limit, so that an inherited value cannot pass.
    login = "prlimit --memlock=65536: su - operator1 -c 'ulimit -l'"
    assert server.check_output(login) == "8192"
    assert server.file("/etc/security/limits.d/70-gfxfleet-memlock.conf").contains("^@render - memlock 8192$")
