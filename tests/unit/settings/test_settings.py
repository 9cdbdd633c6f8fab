import tomllib
from pathlib import Path

import pytest

from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.settings import config
from profctl.settings.catalogue import catalogue_build, catalogue_versions
from profctl.settings.layers import flag_layer
from profctl.settings.platforms import parse_platform
from profctl.settings.resolve import resolve

CLEAN = 'version = 1\nthreads = ["glean", "DOM Worker"]\ninterval = "2ms"\nbuffer = "256MiB"\n'


def resolved(platform="linux", version=None, remarks=None, **flags):
    build = catalogue_build(parse_platform(platform), version)
    return resolve(flag_layer(flags), build, remarks or Remarks())


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(
    ("key", "typed", "field", "value"),
    [
        ("interval", "1", "interval_ms", 1),
        ("interval", "500us", "interval_ms", 0.5),
        ("interval", "0.1 S", "interval_ms", 100),
        ("buffer", "1g", "buffer_bytes", 2**30),
        ("buffer", "200 MB", "buffer_bytes", 2**28),
        ("buffer", "16777216 entries", "buffer_bytes", 2**27),
        ("threads", ["a, DOM Worker,", "b,a"], "threads", ("a", "DOM Worker", "b")),
        ("sampler", " OFF", "sampler", "off"),
    ],
)
def test_values(key, typed, field, value):
    assert getattr(resolved(**{key: typed}).settings, field) == value


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        *(("interval", each) for each in ("0", "-1", "1,5", "fast", "6s", "nan", "1e400", "1MB")),
        *(("buffer", each) for each in ("100", "0", "lots", "5ms", "9" * 400)),
        ("threads", " , "),
        ("threads", "a\x1b[2J"),
        ("threads", "caf\udce9"),
        ("backend", "signals"),
        ("preset", "grahpics"),
    ],
)
def test_bad_values_name_their_flag(key, typed):
    with pytest.raises(BadInput, match=f"^--{key}: "):
        resolved(**{key: typed})


def test_problems_of_every_kind_come_together(monkeypatch):
    monkeypatch.setenv("PROFCTL_BUFFER", "big")
    with pytest.raises(BadInput) as raised:
        resolved(interval="0", features="jss")
    origins = [problem.cause.partition(":")[0] for problem in raised.value.problems]
    assert origins == ["PROFCTL_BUFFER", "--interval", "--features"]


def test_precedence_and_origins(monkeypatch, tmp_path):
    everything = 'interval = 9\nbuffer = "2GiB"\nthreads = "user"\nsampler = "off"\n'
    user = write(config.config_folder() / "config.toml", everything + 'backend = "signal"')
    project = write(
        tmp_path / "profctl.toml",
        '[defaults]\npreset = "team"\nsampler = "procfs"\nthreads = "project"\n'
        '[presets.team]\nthreads = "team"\ninterval = 7\nbuffer = "1GiB"\nfeatures = "+power"\n',
    )
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    monkeypatch.setenv("PROFCTL_BUFFER", "256MiB")
    monkeypatch.setenv("PROFCTL_INTERVAL", "5")
    result = resolved(interval="3", features="-js")
    settings = result.settings
    assert (settings.interval_ms, settings.buffer_bytes, settings.threads) == (3, 2**28, ("team",))
    assert (settings.sampler, result.backend) == ("procfs", "signal")
    assert settings.features == {"stackwalk", "power"}
    assert result.origins == {
        "interval": "--interval",
        "buffer": "PROFCTL_BUFFER",
        "threads": f"preset team in {project}, threads",
        "sampler": f"{project}, sampler",
        "backend": f"{user}, backend",
        "features": f"default, then preset team in {project}, features, then --features",
        "logs": "default",
        "preset": f"{project}, preset",
    }


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        'Threads = " glean, DOM Worker, "\ninterval = 2\nbuffer = 268435456',
        'version = "1"\nthreads = """\nglean\nDOM\xa0Worker\n"""\n'
        'interval = 2.0\nbuffer = "256 mb"',
    ],
)
def test_files_as_people_save_them(saved):
    write(config.presets_folder() / "Mine.toml", saved)
    settings = resolved(preset="MINE").settings
    assert (settings.threads, settings.interval_ms) == (("glean", "DOM Worker"), 2)
    assert settings.buffer_bytes == 2**28


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("intervall = 1", ["intervall", "Did you mean 'interval'?"]),
        ("[defaults]\nthread = 'a'", ["thread", "Did you mean 'threads'?"]),
        ("[default]\nthreads = 'a'", ["Did you mean 'defaults'?"]),
        ("features = ['stakwalk']", ["features", "Did you mean 'stackwalk'?"]),
        ("interval = true", ["interval"]),
        ("interval = 1ms", ["line 1", "quotes"]),
        ("threads = “a”", ["curly"]),
        ("version = 2", ["Upgrade profctl"]),
        ("presets = 3", ["must be a table"]),
        (b"# caf\xe9", ["line 1 is not UTF-8"]),
        ("firefox = '/tmp/program'", ["no such key"]),
        ("preset = 'p'\n[presets.p]\ncommand = 'program'", ["no such setting"]),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, expected):
    path = write(tmp_path / "profctl.toml", text)
    with pytest.raises(BadInput) as raised:
        resolved()
    assert all(part in str(raised.value) for part in [str(path), *expected])


@pytest.mark.parametrize("platform", ["linux", "riscv64", "android", "windows"])
def test_every_preset_suits_every_version(platform):
    for name in config.presets([]):
        for version in catalogue_versions()[::4]:
            build = catalogue_build(parse_platform(platform), str(version))
            settings = resolved(platform, str(version), preset=name).settings
            assert not any(map(build.lacks, settings.features))


def test_a_preset_drops_with_a_note_what_a_flag_may_not_ask():
    remarks = Remarks()
    assert "java" not in resolved(preset="graphics", remarks=remarks).settings.features
    assert remarks.notes == ["java, from preset graphics, is left out (only on android)."]
    with pytest.raises(BadInput, match="java"):
        resolved(preset="graphics", features="+java")


def test_presets_are_saved_shown_listed_and_deleted(cli):
    flags = ("--preset", "power", "--features", "-screenshots", "--threads", 'a"b\\c')
    path = Path(cli("presets", "save", "Mine", *flags, "--json").json["path"])
    stored = tomllib.loads(path.read_text())
    assert (stored["version"], stored["interval"], stored["buffer"]) == (1, "10ms", "1 GiB")
    assert cli("presets", "show", "mine", "--json").json["settings"]["threads"] == ['a"b\\c']
    assert "screenshots" not in resolved(preset="mine").settings.features
    assert "mine" in cli("presets", "list").stdout
    assert "--force" in cli("presets", "save", "mine", "--interval", 5, expect=2).stderr
    cli("presets", "save", "mine", "--interval", 5, "--force")
    assert resolved(preset="mine").settings.interval_ms == 5
    cli("presets", "delete", "mine")
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    ["save ../up --interval 1", "save empty", "save x --features 258", "delete glean", "show no"],
)
def test_presets_refuse(cli, arguments):
    cli("presets", *arguments.split(), expect=2)
    assert not config.presets_folder().exists()


def test_a_damaged_preset_spoils_no_other(cli):
    write(config.presets_folder() / "broken.toml", "= =")
    assert resolved(preset="glean").settings.threads == ("GeckoMain", "glean.")
    assert "broken.toml" in cli("presets", "list").stderr


def test_env_gives_a_bitset_only_for_a_known_build(cli):
    flags = ("env", "--json", "--features", "js,unregisteredthreads", "--interval", "500us")
    known = cli(*flags, "--firefox", "102").json["variables"]
    assert known["MOZ_PROFILER_STARTUP_FEATURES_BITFIELD"] == str(2 | 1 << 22)
    assert known["MOZ_PROFILER_STARTUP_INTERVAL"] == "0.5"
    for unknown in ((), ("--firefox", "135")):
        variables = cli(*flags, *unknown).json["variables"]
        assert variables["MOZ_PROFILER_STARTUP_FEATURES"] == "js,unregisteredthreads"
        assert "MOZ_PROFILER_STARTUP_FEATURES_BITFIELD" not in variables


def test_env_never_gives_a_value_that_makes_firefox_exit(cli):
    cli("env", "--interval", "2s", expect=2)
    small = cli("env", "--buffer", "1MiB", "--json").json
    assert small["variables"]["MOZ_PROFILER_STARTUP_ENTRIES"] == "16777216"
    assert "128 MiB" in small["warnings"][0]
