import pytest

from probes.hypervisors.api import read_secret
from probes.hypervisors.source import NoAnswer

PASSWORD = "größer-€"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_i6_a_password_in_utf_8_is_read_whole(tmp_path, encoding, end):
    (tmp_path / "password").write_bytes((PASSWORD + end).encode(encoding))
    assert read_secret(str(tmp_path / "password")) == PASSWORD


@pytest.mark.parametrize("encoding", ["cp1252", "iso8859-15", "mac-roman", "utf-16"])
def test_i6_a_password_in_any_other_encoding_is_refused_and_not_shown(tmp_path, encoding):
    (tmp_path / "password").write_bytes(PASSWORD.encode(encoding))
    with pytest.raises(NoAnswer) as refusal:
        read_secret(str(tmp_path / "password"))
    assert str(refusal.value) == f"{tmp_path}/password is not UTF-8 text, so save it as UTF-8"
