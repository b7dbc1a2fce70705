from concurrent.futures import ThreadPoolExecutor

import pytest

from madlinq.net import auth
from madlinq.net.auth import Encryption, Handshake, HandshakeError, resolve_token


def sides(dialler_token="t", listener_token="t"):
    return Handshake(dialler_token, dialler=True), Handshake(listener_token, dialler=False)


def drip(side, data):
    return b"".join(side.receive(bytes([byte])) for byte in data)


def test_equal_tokens_agree_byte_by_byte():
    dialler, listener = sides()
    assert drip(listener, dialler.hello) == b""
    answer = drip(listener, drip(dialler, listener.hello))
    assert listener.wanted_bytes == 0 < dialler.wanted_bytes
    assert drip(dialler, answer) == b"" and dialler.wanted_bytes == 0


def test_a_wrong_token_is_told_so_and_learns_nothing():
    dialler, listener = sides("wrong")
    listener.receive(dialler.hello)
    with pytest.raises(HandshakeError, match="different token") as refusal:
        listener.receive(dialler.receive(listener.hello))
    assert refusal.value.reply == bytes(32) and listener.wanted_bytes
    with pytest.raises(HandshakeError, match="different token"):
        dialler.receive(refusal.value.reply)


def test_a_proof_cannot_be_reflected_or_replayed():
    dialler, listener = sides()
    proof = dialler.receive(listener.hello)
    with pytest.raises(HandshakeError):
        dialler.receive(proof)
    _, later = sides()
    later.receive(dialler.hello)
    with pytest.raises(HandshakeError):
        later.receive(proof)


def test_other_versions_and_protocols_are_named(monkeypatch):
    dialler, _ = sides()
    with pytest.raises(HandshakeError, match="does not speak"):
        dialler.receive(b"H")
    with monkeypatch.context() as patch:
        patch.setattr(auth, "PROTOCOL_VERSION", 99)
        _, newer = sides()
    with pytest.raises(HandshakeError, match="version 99"):
        dialler.receive(newer.hello)


def test_another_python_is_named_on_both_sides(monkeypatch):
    monkeypatch.setattr(auth, "_PYTHON", bytes((3, 13)))
    client = Handshake("t", dialler=True)
    inquirer = Handshake("t", dialler=True, any_python=True)
    monkeypatch.setattr(auth, "_PYTHON", bytes((3, 11)))
    node = Handshake("t", dialler=False)
    with pytest.raises(HandshakeError, match=r"peer runs Python 3\.11 and this .* Python 3\.13"):
        client.receive(node.hello)
    with pytest.raises(HandshakeError, match=r"peer runs Python 3\.13 and this .* Python 3\.11"):
        node.receive(client.hello)
    node.receive(inquirer.hello)
    inquirer.receive(node.receive(inquirer.receive(node.hello)))
    assert inquirer.wanted_bytes == node.wanted_bytes == 0


def test_hellos_that_are_altered_to_show_one_route_spoil_the_proofs():
    dialler, listener = (
        Handshake("t", dialler=role, encryption=Encryption.AUTOMATIC) for role in (True, False)
    )
    dialler.route, listener.route = b"a" * 16, b"b" * 16
    listener.receive(dialler.hello.replace(dialler.route, listener.route))
    proof = dialler.receive(listener.hello.replace(listener.route, dialler.route))
    with pytest.raises(HandshakeError, match="different token"):
        listener.receive(proof)


def test_off_loopback_no_hello_gets_a_proof_in_plain_text():
    dialler = Handshake("t", dialler=True, encryption=Encryption.AUTOMATIC)
    assert dialler.receive(dialler.hello) == b"" and dialler.wants_tls


def test_the_users_certificates_do_not_mix_with_made_up_ones():
    node = Handshake("t", dialler=True, encryption=Encryption.AUTOMATIC)
    head = Handshake("t", dialler=False, encryption=Encryption.FILES)
    for side, other in ((node, head), (head, node)):
        side.secured(b"the head's")
        with pytest.raises(HandshakeError, match="certificates from files"):
            side.receive(other.hello)


@pytest.fixture
def token_file(tmp_path, monkeypatch):
    monkeypatch.delenv("MADLINQ_TOKEN", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path / "madlinq" / "token"


def test_the_argument_beats_the_environment_beats_the_file(token_file, monkeypatch):
    monkeypatch.setenv("MADLINQ_TOKEN", "env")
    assert (resolve_token("given"), resolve_token(None)) == ("given", "env")
    assert not token_file.exists()
    with pytest.raises(ValueError, match="empty"):
        resolve_token("")


def test_racing_first_users_share_one_private_token(token_file):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(resolve_token, [None] * 8)) == {token_file.read_text().strip()}
    assert token_file.stat().st_mode & 0o777 == 0o600
    assert list(token_file.parent.iterdir()) == [token_file]


def test_an_empty_or_exposed_token_file_is_refused(token_file):
    resolve_token(None)
    token_file.write_text("\n")
    with pytest.raises(ValueError, match="is empty"):
        resolve_token(None)
    token_file.chmod(0o644)
    with pytest.raises(PermissionError, match="chmod 600"):
        resolve_token(None)
