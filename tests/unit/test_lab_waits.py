import pytest

from tests.lab.system import LabError, wait_for


def test_a_wait_in_vain_quotes_the_end_of_the_log(tmp_path):
    log = tmp_path / "console.log"
    log.write_bytes(b"first line\n" + b"\xff" * 5000 + b"\ngrub rescue>")
    with pytest.raises(LabError, match=r"(?s)in vain for gpu01 to boot\.\n.*grub rescue>$") as raised:
        wait_for("gpu01 to boot", lambda: False, 0, log=log)
    assert "first line" not in str(raised.value)


def test_a_missing_log_does_not_hide_the_timeout(tmp_path):
    with pytest.raises(LabError, match="in vain for gpu01 to boot"):
        wait_for("gpu01 to boot", lambda: False, 0, log=tmp_path / "console.log")
