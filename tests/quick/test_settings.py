import pytest
import yaml

from tardis_resilient.settings import (
    BackoffSettings,
    SettingsError,
    overlay_settings,
    site_settings,
)


def site(config, text):
    config["Site"] |= yaml.safe_load(text)
    return site_settings(config, "Site")


def overlay(config, text):
    config["BatchSystem"] |= yaml.safe_load(text)
    return overlay_settings(config)


def options(text):
    return f"MachineTypeConfiguration: {{small: {{jdl: x, SubmitOptions: {text}}}}}"


def test_defaults(config):
    found = overlay(config, "grace:")
    assert (found.absence, found.collector_warmup, found.join) == (900, 3600, None)
    assert (found.mass_absence, found.refresh, found.access.timeout) == (0.5, 60, 120)
    found = site(config, "{grace: , backoff: }")
    assert (found.absence, found.held, found.removal) == (120, 300, 3600)
    assert (found.orphans, found.access.backend) == ("report", "tools")
    assert found.backoff == BackoffSettings(5, 60, 1800)


def test_limit_follows_the_other_windows(config):
    assert overlay(config, "grace:").limit == 5 * 3600
    assert overlay(config, "grace: {absence: 1m, collector_warmup: 2m}").limit == 720


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        **{"90": 90, "'90'": 90, "0.5": 0.5, "90s": 90, "15m": 900, "15 min": 900},
        **{"1h30m": 5400, "' 1H 30M '": 5400, "1.5 hours": 5400, "1d": 86400, "0": 0},
    }.items(),
)
def test_durations(config, text, seconds):
    found = site(config, f"grace: {{held: {text}, suspended: {text}}}")
    assert found.held == found.suspended == seconds


@pytest.mark.parametrize(
    "text", ["-1", "soon", "5x", "m", "1h30", "'1:30'", ".nan", ".inf", "on", "", "[1]"]
)
def test_bad_durations(config, text):
    with pytest.raises(SettingsError, match=r"^Site\.grace\.held: expected a duration"):
        site(config, f"grace: {{held: {text}}}")


@pytest.mark.parametrize("off", ["off", "'off'", "OFF", "no", "false"])
def test_off(config, off):
    assert overlay(config, f"grace: {{limit: {off}}}").limit is None
    assert overlay(config, f"mass_absence: {off}").mass_absence is None
    found = site(config, f"{{backoff: {off}, grace: {{removal: {off}}}}}")
    assert found.backoff is found.removal is None


@pytest.mark.parametrize(
    ("text", "refresh"),
    [("{}", 60), ("max_age: 0.5", 30), ("max_age: 5", 60), ("max_age: 0", 1)],
)
def test_site_refresh(config, text, refresh):
    assert site(config, text).refresh == refresh


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (site, "grace: {absense: 1}", "absense: unknown key; did you mean 'absence'"),
        (site, "backoff: {max: 1}", "backoff.max: unknown key; did you mean 'maximum'"),
        (site, "Timeout: 1", "Site.Timeout: unknown key; did you mean 'timeout'"),
        (site, "suspended: 1", "Site.suspended: belongs under Site.grace"),
        (site, "grace: {suspended: off}", "grace.suspended: expected a duration"),
        (site, "held: 1", "Site.held: belongs under Site.grace"),
        (site, "grace: 5m", "Site.grace: expected keys and values"),
        (site, "grace: {absence: off}", "got false (off, no)"),
        (site, "orphans: remve", "(nearest: remove)"),
        (site, "timeout: 0", "Site.timeout: expected a duration above 0"),
        (site, "backoff: {lifetime: soon}", "backoff.lifetime"),
        (site, "backoff: {initial: 2h, maximum: 1h}", "is shorter than"),
        (site, options("{addr: x}"), "SubmitOptions.addr: condor_q cannot follow it"),
        (site, options("{spool: yes}"), "SubmitOptions.spool: expected one line"),
        (site, options("{queue: 2}"), "does not submit one job per drone"),
        (site, options("{name: 'host:9618'}"), "name: condor_q and condor_rm cannot"),
        (site, options("{r: '<127.0.0.1:1>'}"), "r: condor_q and condor_rm cannot"),
        (site, options("{name: 'a\" || \"'}"), "name: condor_q and condor_rm cannot"),
        (site, options("{'dry:x': f}"), "dry:x: does not submit one job per drone"),
        (site, options("{table: f}"), "table: does not submit one job per drone"),
        (site, "{backend: bindings, executor: x}", "Site.executor: cannot be used"),
        (site, f"{{backend: bindings, {options('{append: a}')}}}", "append: 'backend"),
        (overlay, "grace: {held: 1}", "BatchSystem.grace.held: unknown key"),
        (overlay, "options: {absent: }", "options.absent: is no option of"),
        (overlay, "options: {claimed: }", "choose slots with 'constraint'"),
        (overlay, "options: {schedd: }", "options.schedd: "),
        (overlay, "options: {target: }", "options.target: needs a value"),
        (overlay, "{backend: bindings, options: {target: x}}", "cannot honour"),
        (overlay, "mass_absense: 1", "did you mean 'mass_absence'"),
        (overlay, "mass_absence: 50", "a fraction above 0 and up to 1"),
        (overlay, "{backend: bindings, options: {direct: x}}", "options.direct: "),
    ],
)  # fmt: skip
def test_mistakes_are_named(config, parse, text, message):
    with pytest.raises(SettingsError) as caught:
        parse(config, text)
    assert message in str(caught.value)


def test_options_are_honoured_or_dropped(config):
    found = overlay(
        config, "options: {p: a, con: x, constraint: y, targ: f, l: , -startd: , li: 5}"
    )
    assert (found.pools, found.constraint) == (("a",), "(x)&&(y)")
    assert found.options == {"target": "f"}


def test_all_mistakes_at_once_and_other_keys_left_alone(config):
    with pytest.raises(SettingsError) as caught:
        site(config, "{timeout: x, orphans: x, comment: x, max_age: 1}")
    assert [p.split(":")[0] for p in caught.value.problems] == [
        "Site.timeout",
        "Site.orphans",
    ]


@pytest.mark.parametrize("text", ["{name: s, pool: p}", "{r: \"'s'\", -p: p}"])
def test_submit_options_name_the_schedd(config, text):
    assert site(config, options(text)).machine_types["small"].schedd == ("s", "p")


@pytest.mark.parametrize("name", ['a"b', "a$(b)", "a\nb", "a;b"])
def test_site_name_that_would_not_stay_text(config, name):
    with pytest.raises(SettingsError, match="cannot be part of a submit description"):
        site_settings(config | {name: config["Site"]}, name)
