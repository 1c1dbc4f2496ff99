"""Addresses, tokens and settings give the right value, or a message that names the cause."""

import os

import pytest

from outboard.config import pairings, settings, store, token
from outboard.config.address import Address
from outboard.config.say import UserError


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OUTBOARD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OUTBOARD_HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lab-gpu", "lab-gpu:7433"),
        (" Lab-GPU.local:80\n", "lab-gpu.local:80"),
        ("10.0.0.2:0", "10.0.0.2:0"),
        ("[::1]", "[::1]:7433"),
        ("[FE80::1%Wlan0]:9", "[fe80::1%Wlan0]:9"),
        ("2001:db8::7", "[2001:db8::7]:7433"),
    ],
)
def test_addresses(typed, meant):
    assert str(Address.parse(typed)) == meant
    assert Address.parse(meant) == Address.parse(typed)


@pytest.mark.parametrize("typed", ["", "gpu:", "gpu:65536", "gpu:http", "a b", "[::1", "ssh://gpu"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(UserError):
        Address.parse(typed)


def test_a_token_survives_pasting_but_not_a_wrong_letter():
    text = token.Token(bytes(range(32)), bytes(range(16))).reveal()
    for pasted in (f'"{text}"\r\n', f"\ufeff {text[:30]}\n\u00a0{text[30:]}", text.upper()):
        assert token.parse(pasted).reveal() == text
    for wrong in (text[:-1], text[:9] + "7" + text[10:], text + "a", text[:9] + "é", "hello"):
        with pytest.raises(UserError, match="Copy the whole line"):
            token.parse(wrong)


def test_flags_beat_variables_which_beat_the_file(home, monkeypatch):
    (home / "settings.toml").write_text('policy = "local"\nradio = "lte"\npatience = 3\n')
    monkeypatch.setenv("OUTBOARD_POLICY", "energy")
    monkeypatch.setenv("OUTBOARD_PATIENCE", "2 min")
    chosen = settings.load(policy="split=25%", servers=[], device=None)
    assert (chosen.policy, chosen.patience, chosen.radio) == ("split=0.25", 120, "lte")


def test_settings_reach_another_process_unchanged(monkeypatch):
    chosen = settings.load(servers=["a", "[::1]:9"], memory="1.5 GB", unconfined=True, patience=0)
    for name, value in chosen.environment().items():
        monkeypatch.setenv(name, value)
    assert settings.load() == chosen
    assert chosen.memory == 1_500_000_000


def test_a_file_saved_on_windows(home):
    text = 'servers = "a, b:1"\r\nmemory = "64MiB"\r\npolicy = " Remote "\r\n'
    (home / "settings.toml").write_bytes(text.encode("utf-8-sig"))
    chosen = settings.load()
    assert chosen.servers == (Address("a"), Address("b", 1))
    assert (chosen.memory, chosen.policy) == (64 << 20, "remote")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('polcy = "auto"', "line 3: there is no setting 'polcy'. Did you mean 'policy'"),
        ('policy = "remot"', "line 3: .* Did you mean 'remote'"),
        ('policy = "split=1.5"', "line 3: .* above 1"),
        ("policy = auto", "line 3"),
        ("[client]", r"line 3: .* Remove \[client\]"),
        ("patience = -1", "line 3: .* not an amount"),
        ("patience = nan", "line 3: .* not an amount"),
        ('memory = "1,5 GB"', "line 3: .* not an amount"),
        ("memory = 512", "line 3: .*512 MiB"),
        ("device = 3", "line 3: .* in quotes"),
        ("servers = 10.5", "line 3: .* in quotes"),
    ],
)
def test_a_mistake_gets_its_line(home, line, message):
    (home / "settings.toml").write_text(f"# policy = memory\n\n{line}\n")
    with pytest.raises(UserError, match=message):
        settings.load()


def test_a_damaged_cache_counts_as_none_but_damaged_pairings_are_not_overwritten(home):
    store.write(home / "cached", [1], version=1)
    assert store.read(home / "cached", list[int], version=1) == [1]
    assert store.read(home / "cached", list[int], version=2) is None
    assert store.read(home / "cached", str, version=1) is None
    (home / "pairings.json").write_text("{half")
    with pytest.raises(UserError, match="Mend it"):
        pairings.pair(Address("a"), token.Token(bytes(32), bytes(16)))
    assert (home / "pairings.json").read_text() == "{half"
