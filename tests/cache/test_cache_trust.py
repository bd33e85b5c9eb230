"""The cache is private, and one that others can write to is refused unless it is asked for."""

import os
import shutil
import stat
import struct
import subprocess
from pathlib import Path

import pytest
from support.entries import entries
from support.helpers import BUILD, gaussian, report, run, snapshot, tool, write_bin

pytestmark = pytest.mark.cold
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
# It reads and writes the cache as any run does, and needs no compiler.
JOB = ("--tensor", "w.bin", "--weights-only", "-q")
STRANGER, COLLEAGUE, TEAM = 54321, 54322, 54320


@pytest.fixture(autouse=True)
def _weights(_isolated, monkeypatch):
    monkeypatch.setenv("OPSCOPE_CACHE_DIR", "cache")
    write_bin("w.bin", gaussian(8, 32))


def modes():
    return {stat.filemode(path.stat().st_mode) for path in Path("cache").glob("**/*")} | {
        stat.filemode(Path("cache").stat().st_mode)
    }


def assert_refused(reason):
    before = snapshot("cache")
    for command in (("gen", *JOB), ("cache", "list"), ("cache", "export"), ("cache", "merge", ".")):
        message = tool(*command, status=2).stderr
        assert reason in message
        assert "--shared-cache" in message
    assert snapshot("cache") == before
    tool("cache", "list", "--shared-cache")
    tool("cache", "list", env=os.environ | {"OPSCOPE_SHARED_CACHE": "1"})


def as_user(user, *arguments, status=0):
    """The program is reached by its descriptor, since the way to it may be closed to that user."""
    Path().chmod(0o777)
    with (BUILD / "opscope-gen").open() as program:
        command = (f"/proc/self/fd/{program.fileno()}", *JOB, "-o", f"out{user}", *arguments)
        identity = {"user": user, "group": user, "extra_groups": [TEAM], "umask": 0o077}
        return run(*command, pass_fds=[program.fileno()], status=status, **identity).stderr


@pytest.mark.parametrize("umask", [0, 0o022, 0o277], ids=oct)
def test_it_is_private_whatever_the_umask(umask):
    tool("gen", *JOB, umask=umask)
    assert modes() == {"drwx------", "-rw-------"}


@pytest.mark.parametrize("part", ["cache", "cache/choices", "cache/choices/*"])
def test_one_that_anyone_can_write_to_is_refused(part):
    tool("gen", *JOB)
    run("chmod", "-R", "go+rX", "cache")  # as a CI system may restore it
    assert not tool("gen", *JOB).stderr
    (path,) = Path().glob(part)
    path.chmod(path.stat().st_mode | stat.S_IWOTH | stat.S_ISVTX)
    assert_refused(f"anyone can write to {path},")


@needs_root
@pytest.mark.parametrize("part", ["cache", "cache/choices", "cache/choices/*"])
def test_another_users_is_refused(part):
    tool("gen", *JOB)
    run("chmod", "-R", "go+rX", "cache")
    (path,) = Path().glob(part)
    os.chown(path, STRANGER, -1)
    assert_refused(f"{path} belongs to another user ({STRANGER})")


@needs_root
def test_a_group_may_write_only_if_it_is_the_user_alone():
    """The users and groups are those of a mount namespace."""
    tool("gen", *JOB)
    Path("cache").chmod(0o770)
    script = 'mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$@"'
    if shutil.which("unshare") is None or subprocess.call(["unshare", "-m", "true"]):
        pytest.skip("there are no mount namespaces here")
    me, other = "me:x:0:0::/:/bin/false\n", "other:x:7:{}::/:/bin/false\n"
    for users, group, status in (
        (me + other.format(7), "me:x:0:", 0),
        (me + other.format(7), "me:x:0:me", 0),
        (me + other.format(7), "me:x:0:me,other", 2),
        (me + other.format(0), "me:x:0:", 2),
        (me, "staff:x:0:", 2),
    ):
        Path("passwd").write_text(users)
        Path("group").write_text(group + "\n")
        command = (BUILD / "opscope-cache", "list")
        run("unshare", "-m", "sh", "-c", script, "sh", *command, status=status)
    os.chown("cache", -1, TEAM)
    assert_refused(f"its group ({TEAM}) can write to cache")


def test_an_access_list_that_lets_another_write_is_refused():
    tool("gen", *JOB)
    owner, named_user, group, mask, others = 1, 2, 4, 16, 32
    rows = (
        (owner, 7, -1),
        (named_user, 7, STRANGER),
        (group, 0, -1),
        (mask, 7, -1),
        (others, 0, -1),
    )
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *row) for row in rows)
    try:
        os.setxattr("cache", "system.posix_acl_access", listed)
    except OSError as error:
        pytest.skip(f"this file system has no access lists: {error}")
    assert_refused("access list")


def test_links_are_checked_by_where_they_lead():
    Path("real").mkdir(0o700)
    Path("elsewhere").mkdir(0o700)
    Path("cache").symlink_to("real")
    Path("real/choices").symlink_to("../elsewhere")
    assert not tool("gen", *JOB).stderr
    Path("elsewhere").chmod(0o777)
    assert_refused("anyone can write to cache/choices")


@needs_root
def test_another_users_link_is_refused():
    Path("real").mkdir(0o700)
    Path("cache").symlink_to("real")
    os.lchown("cache", STRANGER, -1)
    assert "another user" in tool("gen", *JOB, "--cache-dir", "cache/", status=2).stderr


def test_each_entry_is_checked_as_it_is_read():
    """That is what makes a parent that anyone can write to harmless."""
    Path().chmod(0o777)
    tool("gen", *JOB)
    assert report("gen", *JOB)["bundle"]["was_up_to_date"]
    (entry,) = entries("choices")
    entry.chmod(0o666)
    done = tool("gen", *JOB, "--json")
    assert done.stderr.count("an entry was passed over: anyone can write to") == 1
    assert '"was_up_to_date": false' in done.stdout
    assert modes() == {"drwx------", "-rw-------"}


@needs_root
def test_roots_read_only_cache_serves_another_user():
    tool("gen", *JOB)
    run("chmod", "-R", "go+rX", "cache")
    assert as_user(STRANGER) == ""  # a miss would have tried to write
    assert as_user(STRANGER, "--format", "f16").count("will not be cached") == 1


@needs_root
@pytest.mark.parametrize("mode", [0o770, 0o2770], ids=oct)
def test_a_team_shares_one(mode):
    Path("cache").mkdir()
    os.chown("cache", -1, TEAM)
    Path("cache").chmod(mode)
    assert "its group" in as_user(STRANGER, status=2)
    assert as_user(STRANGER, "--shared-cache") == ""
    assert as_user(COLLEAGUE, "--shared-cache") == ""
    assert as_user(COLLEAGUE, "--shared-cache", "--format", "f16") == ""
    found = [entry.stat() for entry in entries("choices")]
    assert sorted((status.st_uid, status.st_gid, status.st_mode & 0o7777) for status in found) == [
        (STRANGER, TEAM, 0o660),
        (COLLEAGUE, TEAM, 0o660),
    ]


def test_a_new_shared_cache_follows_the_umask():
    tool("gen", *JOB, "--shared-cache", umask=0o002)
    assert modes() == {"drwxrwxr-x", "-rw-rw-r--"}


def test_the_variable_is_1_or_0():
    Path("cache").mkdir()
    Path("cache").chmod(0o777)
    for value, reason in (("0", "anyone can write"), ("", "anyone can write"), ("no", "1 or 0")):
        settings = os.environ | {"OPSCOPE_SHARED_CACHE": value}
        assert reason in tool("gen", *JOB, env=settings, status=2).stderr


def test_a_merge_takes_anyones_entries_but_no_code_and_keeps_them_private():
    tool("gen", *JOB, "--cache-dir", "theirs")
    for kind in ("objects", "gates"):
        shutil.copytree("theirs/choices", f"theirs/{kind}")
    run("chmod", "-R", "a+rwX", "theirs")
    merged = report("cache", "merge", "theirs")
    assert (merged["added"], merged["unreadable"]) == (1, 0)
    assert [path.name for path in Path("cache").iterdir()] == ["choices"]
    assert modes() == {"drwx------", "-rw-------"}
