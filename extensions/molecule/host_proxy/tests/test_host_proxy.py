DETECT = "/usr/local/lib/gfxfleet-proxy/detect http://deb.example/"


def test_the_system_trusts_the_ca(server):
    assert server.check_output("openssl verify /root/ca.pem").endswith("OK")


def test_apt_gets_the_login_and_an_ordinary_user_does_not(server):
    assert server.check_output(f"runuser -u _apt -- {DETECT}") == "http://ops:open%20sesame@127.0.0.1:9"
    assert server.check_output(f"runuser -u nobody -- {DETECT}") == "http://127.0.0.1:9"
    assert server.file("/etc/gfxfleet/proxy.json").mode == 0o600


def test_apt_reaches_an_exempt_network_directly(server):
    assert server.run("apt-get update --error-on=any").rc == 0


def test_docker_is_left_alone_on_bare_metal(server):
    assert not server.file("/etc/systemd/system/docker.service.d").exists
