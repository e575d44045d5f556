"""The agent's file service, with the real client and with plain HTTP."""

import contextlib
import gzip
import http.client
import os
import socket
import stat
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import eventually
from harness.agent import RELEASE_AGENT_BINARY, Agent, as_user, with_variables
from harness.web import in_parallel

MIB = 1 << 20
NOBODY = 65534
PLAIN = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
GZIP = {"Content-Encoding": "gzip"}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users and mount")


def address(path, extra=""):
    return f"/files?path={quote(os.fsencode(path), safe='')}{extra}"


def upload(agent, path, body, headers=PLAIN):
    return agent.request("POST", address(path), body, headers)


def form(*files, end=b"--b--"):
    head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n'
    return b"".join(head % name.encode() + data + b"\r\n" for name, data in files) + end


def call(agent, method, headers=None, **message):
    return agent.call(f"filesystem.Filesystem/{method}", message, headers)


def begin(agent, method, path, headers=None):
    """A request whose head has been sent."""
    connection = http.client.HTTPConnection(agent.address, timeout=90)
    connection.request(method, path, None, {**agent.headers, **(headers or {})})
    return connection


def tree(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*"))


def descriptors(agent):
    """The files in its working directory that it has open, and its watches."""
    links = []
    for link in Path(f"/proc/{agent.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(link))
    return [link for link in links if link.startswith(str(agent.directory)) or "inotify" in link]


def with_mounts(script, **options):
    """An agent in a mount namespace of its own, and its working directory as it sees that."""
    agent = Agent(wrapper=["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"], **options)
    return agent, Path(f"/proc/{agent.process.pid}/cwd")


def test_the_client_writes_and_reads_in_every_form(agent):
    agent.sdk(
        """
      const bytes = Buffer.from(Array.from({length: 700000}, (_, i) => i * i % 251))
      for (const [i, options] of [{}, {useOctetStream: true}, {gzip: true}].entries()) {
        assert.deepEqual({...await box.files.write(`new/${i}/a`, new Blob([bytes]), options), metadata: 0},
          {name: 'a', type: 'file', path: `${given.top}/new/${i}/a`, metadata: 0})
        assert.ok(bytes.equals(await box.files.read(`new/${i}/a`, {format: 'bytes'})))
        await box.files.write(`new/${i}/a`, '', options)
        assert.equal(await box.files.read(`new/${i}/a`, {gzip: true}), '')
        const many = Array.from({length: 50}, (_, n) => ({path: `many/${n}`, data: `${i} ${n}`}))
        assert.equal((await box.files.write(many, options)).length, 50)
        assert.equal(await box.files.read('many/49'), `${i} 49`)
      }
      await box.files.write('~/streamed', new Blob([bytes]).stream())
      const stream = await box.files.read(`${given.home}/streamed`, {format: 'stream'})
      assert.ok(bytes.equals(Buffer.from(await new Response(stream).arrayBuffer())))
      assert.equal((await failure(box.files.read('missing'))).name, 'FileNotFoundError')
      assert.equal((await failure(box.files.read('new'))).name, 'InvalidArgumentError')
      assert.match((await failure(box.files.write('new', 'x'))).message, /cannot write a directory/)
      assert.equal((await failure(box.files.read('many/1', {user: 'no-such-user'}))).name, 'AuthenticationError')
    """,
        top=str(agent.directory),
        home=str(agent.home),
    )


def test_the_client_manages_entries(agent):
    (agent.directory / "link").symlink_to("d/e/file")
    (agent.directory / "dangling").symlink_to("nowhere")
    (agent.directory / "loop").symlink_to(".")
    os.mkfifo(agent.directory / "pipe")
    info = agent.sdk(
        """
      assert.deepEqual([await box.files.makeDir('d/e'), await box.files.makeDir('d/e')], [true, false])
      await box.files.write('d.old', 'text')
      assert.equal((await failure(box.files.makeDir('d.old'))).name, 'InvalidArgumentError')
      const list = async depth => (await box.files.list('.', {depth})).map(
        entry => `${entry.path.slice(given.top.length + 1)} ${entry.type}`).join()
      assert.equal(await list(1), 'd dir,d.old file,dangling symlink,link symlink,loop dir,pipe file')
      assert.equal((await box.files.rename('d.old', 'd/e/file')).path, `${given.top}/d/e/file`)
      assert.equal(await list(2), 'd dir,d/e dir,dangling symlink,link file,loop dir,pipe file')
      assert.equal(await list(9), 'd dir,d/e dir,d/e/file file,dangling symlink,link file,loop dir,pipe file')
      assert.equal((await box.files.getInfo('link')).symlinkTarget, `${given.top}/d/e/file`)
      assert.deepEqual(await Promise.all(['d', 'none', 'link/x'].map(p => box.files.exists(p))), [true, false, false])
      for (const attempt of [() => box.files.list('none'), () => box.files.rename('none', 'new/x')])
        assert.equal((await failure(attempt())).name, 'FileNotFoundError')
      assert.equal((await failure(box.files.list('link'))).name, 'InvalidArgumentError')
      assert.equal((await failure(box.files.rename('d', 'd/new/d'))).name, 'InvalidArgumentError')
      for (const path of ['dangling', 'loop/', 'pipe', 'none']) await box.files.remove(path)
      const info = await box.files.getInfo('d/e/file')
      return {...info, modifiedTime: info.modifiedTime.getTime()}
    """,
        top=str(agent.directory),
    )
    file = agent.directory / "d/e/file"
    assert info == {
        "name": "file",
        "type": "file",
        "path": str(file),
        "size": 4,
        "owner": file.owner(),
        "group": file.group(),
        "mode": stat.S_IMODE(file.stat().st_mode),
        "permissions": stat.filemode(file.stat().st_mode),
        "modifiedTime": file.stat().st_mtime_ns // 10**6,
    }
    assert tree(agent.directory) == ["d", "d/e", "d/e/file", "link"]


def test_any_name_comes_back_as_it_went(agent):
    names = [
        " a b ",
        "q\"uo'te",
        "new\nline\r",
        "100%",
        "%41%2F",
        "a+b&c=d;e#f?",
        "back\\\\slash\\",
        "é日本😀",
        "\t\x01",
    ]
    agent.sdk(
        """
      await box.files.write(given.names.map(name => ({path: `form/${name}`, data: name})))
      for (const name of [...given.names, '%22%0A']) {
        await box.files.write(`single/${name}`, name)
        assert.equal(await box.files.read(`single/${name}`), name)
      }
      for (const entry of await box.files.list('form')) assert.equal(await box.files.read(entry.path), entry.name)
    """,
        names=names,
    )
    assert sorted(os.listdir(agent.directory / "form")) == sorted(names)
    assert sorted(os.listdir(agent.directory / "single")) == sorted([*names, "%22%0A"])


def test_a_name_that_is_not_utf8_is_listed_and_reachable(agent):
    assert upload(agent, b"a\xff\xc0\x80", b"raw").json()[0]["name"] == "a\U0010feff\U0010fec0\U0010fe80"
    agent.sdk("""
      const [entry] = await box.files.list('.')
      assert.equal(await box.files.read(entry.path), 'raw')
      await box.files.rename(entry.path, entry.path + '.old')
    """)
    assert os.listdir(bytes(agent.directory)) == [b"a\xff\xc0\x80.old"]
    assert agent.request("GET", address(b"a\xff\xc0\x80.old")).body == b"raw"


def test_bad_requests_name_their_cause_and_write_nothing(agent):
    os.mkfifo(agent.directory / "pipe")
    packed = gzip.compress(b"data")
    for method, path, body, headers, status, cause in [
        ("GET", "/files", None, {}, 400, "needs a path"),
        ("GET", "/files?path=a%00", None, {}, 400, "NUL"),
        ("GET", "/files?path=%zz", None, {}, 400, "hex digits"),
        ("GET", "/files?path=a&path=b", None, {}, 400, "twice"),
        ("GET", address("x" * 5000), None, {}, 400, "at most 4095 bytes"),
        ("GET", address("pipe"), None, {}, 400, "pipe or socket"),
        ("PUT", address("a"), b"", PLAIN, 405, "only GET"),
        ("POST", address("pipe"), b"x", PLAIN, 400, "pipe or socket"),
        ("POST", address("pipe/a"), b"x", PLAIN, 400, "Not a directory"),
        ("POST", address("d/"), b"x", PLAIN, 400, "a directory"),
        ("POST", address("d/" + "x" * 300), b"x", PLAIN, 400, "too long"),
        ("POST", address("d/.."), b"x", PLAIN, 400, "a directory"),
        ("POST", "/files", b"x", PLAIN, 400, "needs a path"),
        ("POST", address("d/a"), b"x", {}, 415, "Content-Type"),
        ("POST", address("d/a"), b"x", {**PLAIN, "Content-Encoding": "br"}, 415, "gzip"),
        ("POST", address("d/a"), b"x", {**PLAIN, "X-Metadata-A": "b"}, 400, "metadata"),
        ("POST", address("d/a"), b"not gzip", PLAIN | GZIP, 400, "not valid gzip"),
        ("POST", address("d/a"), packed[:-1], PLAIN | GZIP, 400, "middle of its gzip"),
        ("POST", address("d/a"), packed[:-8] + bytes(8), PLAIN | GZIP, 400, "incorrect data check"),
        ("POST", "/files", form(("d/a", b"x"), end=b""), FORM, 400, "closing boundary"),
        ("POST", "/files", form(), FORM, 400, "no file"),
        ("POST", "/files", form(("a", b"x")).replace(b'"file"', b"other"), FORM, 400, "must be named"),
        ("POST", address("d/a"), form(("a", b"1"), ("b", b"2")), FORM, 400, "only one file"),
    ]:
        answer = agent.request(method, path, body, headers)
        assert (answer.status, answer.json()["code"]) == (status, status) and cause in answer.json()["message"]
        assert tree(agent.directory) == ["pipe"], cause
    for method, message in [
        ("Stat", {"path": 1}),
        ("Stat", {"path": "a\0b"}),
        ("Remove", {}),
        ("Move", {"source": "pipe"}),
        ("ListDir", {"depth": -1}),
        ("CreateWatcher", {"path": "pipe"}),
    ]:
        assert call(agent, method, **message).json()["code"] == "invalid_argument"


def test_an_upload_with_a_path_writes_nothing_else(agent):
    # A signed address rests on this.
    for name in "other", "../home/other", str(agent.home / "other"):
        assert agent.request("POST", address("a"), form((name, name.encode())), FORM).status == 200
        assert (agent.directory / "a").read_text() == name
    assert (tree(agent.directory), tree(agent.home)) == (["a"], [])


def test_a_packed_form_is_unpacked(agent):
    body = form(("a", bytes(20 * MIB)), ("b", b"small"))
    answer = agent.request("POST", "/files", gzip.compress(body[:999]) + gzip.compress(body[999:]), FORM | GZIP)
    assert [file["name"] for file in answer.json()] == ["a", "b"]
    assert [(agent.directory / name).read_bytes() for name in "ab"] == [bytes(20 * MIB), b"small"]


def check_that_broken_uploads_leave_nothing(agent, top):
    assert upload(agent, "old", b"old").status == 200
    for path, headers, start in [
        (address("old"), PLAIN, b"new"),
        (address("d/e/new"), PLAIN, b"new"),
        ("/files", FORM, form(("whole", b"1"), ("old", b"new"), end=b"more")),
    ]:
        connection = begin(agent, "POST", path, {**headers, "Content-Length": str(MIB)})
        connection.send(start)
        eventually(lambda: descriptors(agent))
        assert (top / "old").read_bytes() == b"old"
        connection.close()
        eventually(lambda: not descriptors(agent))
    assert tree(top) == ["old", "whole"] and (top / "old").read_bytes() == b"old"


def test_an_upload_that_breaks_off_leaves_nothing(agent):
    check_that_broken_uploads_leave_nothing(agent, agent.directory)


@needs_root
def test_uploads_work_where_a_file_cannot_be_without_a_name():
    # The sanitizers need /proc themselves.
    agent, top = with_mounts("mount -t tmpfs none /proc", binary=RELEASE_AGENT_BINARY)
    with agent:
        check_that_broken_uploads_leave_nothing(agent, top)
        assert [upload(agent, name, b"new").status for name in ("old", "d/new")] == [200, 200]
        assert tree(top) == ["d", "d/new", "old", "whole"] and (top / "old").read_bytes() == b"new"


@needs_root
def test_a_replaced_file_keeps_its_mode_and_owner_and_links_are_written_through(agent):
    file = agent.directory / "file"
    file.write_text("old")
    os.chown(file, 12, 34)
    file.chmod(0o4751)
    (agent.directory / "link").symlink_to("file")
    (agent.directory / "dangling").symlink_to("d/target")
    assert [upload(agent, name, b"new").status for name in ("link", "dangling")] == [200, 200]
    assert (file.stat().st_uid, file.stat().st_gid, stat.S_IMODE(file.stat().st_mode)) == (12, 34, 0o4751)
    assert file.read_text() == (agent.directory / "d/target").read_text() == "new"


@needs_root
def test_a_full_disk_a_mounted_file_and_a_move_between_disks():
    agent, top = with_mounts(
        "mkdir small; mount -t tmpfs -o size=1m none small; echo longer >~/real; touch bound; mount --bind ~/real bound"
    )
    with agent:
        agent.sdk("""
          await box.files.write('small/a', 'old')
          const full = await failure(box.files.write('small/a', new ArrayBuffer(30 << 20)))
          assert.equal(full.name, 'NotEnoughSpaceError', full.message)
          assert.equal(await box.files.read('small/a'), 'old')
          assert.match((await failure(box.files.rename('small/a', 'a'))).message, /cross file systems/)
          await box.files.write('bound', 'new')
        """)
        assert tree(top) == ["bound", "small", "small/a"] and (agent.home / "real").read_text() == "new"


@needs_root
def test_calls_have_their_users_rights(agent):
    top = agent.directory
    (top / "closed").mkdir(0o700)
    (top / "fixed").mkdir(0o755)
    for name, mode in [("closed/a", 0o666), ("secret", 0o600), ("shared", 0o666), ("fixed/shared", 0o666)]:
        (top / name).write_text("old text")
        (top / name).chmod(mode)
    agent.sdk("""
      const as = {user: 'nobody'}, files = box.files
      for (const path of ['own/a', 'shared', 'fixed/shared']) await files.write(path, 'new', as)
      await files.makeDir('made', as)
      for (const attempt of [
        () => files.read('secret', as), () => files.write('secret', 'x', as), () => files.write('fixed/a', 'x', as),
        () => files.list('closed', as), () => files.getInfo('closed/a', as), () => files.remove('fixed', as),
        () => files.rename('fixed/shared', 'x', as), () => files.watchDir('closed', () => {}, as),
      ]) assert.match((await failure(attempt())).message, /Permission denied/)
      assert.ok(!(await files.list('.', {...as, depth: 2})).some(entry => entry.path.endsWith('closed/a')))
      assert.equal(await files.read('secret'), 'old text')
    """)
    assert agent.request("GET", address("secret"), None, as_user("nobody")).status == 403
    assert [(top / name).stat().st_uid for name in ("own", "own/a", "made")] == [NOBODY] * 3
    for name in "shared", "fixed/shared":
        assert ((top / name).stat().st_uid, (top / name).read_text()) == (0, "new")
    assert upload(agent, "fixed/shared", bytes(32 * MIB + 1), PLAIN | as_user("nobody")).status == 413
    assert not list(top.rglob(".berth-*"))
    with Agent(uid=NOBODY) as unprivileged:
        assert [upload(unprivileged, "d/a", b"x").status for _ in range(2)] == [200, 200]
        assert unprivileged.request("GET", address("d/a", "&username=root")).status == 401
        assert call(unprivileged, "Stat", as_user("root"), path="d").json()["code"] == "unauthenticated"


@pytest.mark.parametrize("count", [1, 30000])
def test_a_file_whose_size_is_unknown_is_read_to_its_end(agent, count):
    environment = dict.fromkeys("ABCD", "abc" * count)
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env=environment) as process:
        path = Path(f"/proc/{process.pid}/environ")
        content = eventually(path.read_bytes)
        assert agent.request("GET", address(path)).body == content and len(content) > 12 * count


def test_a_download_keeps_its_length_or_breaks_off(agent):
    file = agent.directory / "file"
    file.touch()
    os.truncate(file, 32 * MIB)
    assert agent.request("HEAD", address("file")).headers["Content-Length"] == str(32 * MIB)
    with begin(agent, "GET", address("file")).getresponse() as answer:
        os.truncate(file, 1024 * MIB)
        assert len(answer.read()) == 32 * MIB
    with begin(agent, "GET", address("file")).getresponse() as answer, pytest.raises(http.client.IncompleteRead):
        os.truncate(file, 0)
        answer.read()
    connection = begin(agent, "POST", address("file"), {**PLAIN, "Content-Length": "1", "Expect": "100-continue"})
    assert connection.sock.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 100"
    connection.close()


def test_remove_goes_to_any_depth_and_follows_no_link(agent):
    (agent.home / "kept").write_text("kept")
    level = os.open(agent.directory, os.O_RDONLY)
    for _ in range(60):
        os.mkdir("d" * 100, dir_fd=level)
        above, level = level, os.open("d" * 100, os.O_RDONLY, dir_fd=level)
        os.close(above)
        os.symlink(agent.home, "link", dir_fd=level)
        os.mkdir("empty", dir_fd=level)
    os.close(level)
    assert "longer than 4095" in call(agent, "ListDir", depth=99).json()["message"]
    assert call(agent, "Remove", path="d" * 100 + "/empty/..").status == 400
    assert call(agent, "Remove", path="d" * 100).json() == {}
    assert (tree(agent.directory), tree(agent.home)) == ([], ["kept"])


def test_the_client_watches_a_tree(agent):
    (agent.directory / "old/deep").mkdir(parents=True)
    agent.sdk(
        """
      const fs = await import('node:fs')
      process.chdir(given.top)
      let seen = [], flat = [], ended
      await box.files.watchDir('.', event => seen.push(`${event.type} ${event.name}`),
        {recursive: true, onExit: error => ended = error})
      const handle = await box.files.watchDir('.', event => flat.push(event.name))
      const expect = async (action, ...events) => {
        seen = []
        await action()
        fs.mkdirSync('mark')
        fs.rmdirSync('mark')
        await until(() => seen.includes('remove mark'))
        assert.deepEqual([...new Set(seen)].slice(0, -2), events)
      }
      await expect(() => box.files.write('old/deep/a', '1'), 'create old/deep/a', 'write old/deep/a')
      fs.chmodSync('old/deep/a', 0o640)
      await until(() => seen.includes('chmod old/deep/a'))
      await expect(() => box.files.write('old/deep/a', '2'), 'write old/deep/a')
      await expect(() => { fs.renameSync('old', 'new'); fs.appendFileSync('new/deep/a', '3') },
        'rename old', 'create new', 'write new/deep/a')
      await expect(() => box.files.write('x/y/b', '1'), 'create x', 'create x/y', 'create x/y/b', 'write x/y/b')
      await expect(() => box.files.remove('x/y'), 'remove x/y/b', 'remove x/y')
      await expect(() => { fs.renameSync('new', '../home/out'); fs.rmSync('../home/out/deep/a') }, 'rename new')
      await until(() => flat.includes('x'))
      assert.ok(!flat.some(name => name.includes('/')))
      await handle.stop()
      await box.files.remove(given.top)
      assert.match((await until(() => ended)).message, /directory was removed/)
      assert.equal((await failure(box.files.watchDir('none', () => {}))).name, 'FileNotFoundError')
    """,
        top=str(agent.directory),
    )
    eventually(lambda: not descriptors(agent))


def test_a_quiet_watch_is_kept_alive(agent):
    stream = agent.stream("filesystem.Filesystem/WatchDir", {}, {"Keepalive-Ping-Interval": "1"})
    assert [next(stream), next(stream)] == [{"start": {}}, {"keepalive": {}}]
    stream.close()


def test_a_polled_watcher_reports_events_and_then_that_it_lost_some(agent):
    watcher = call(agent, "CreateWatcher").json()
    files = [(agent.directory / name).open("wb", buffering=0) for name in "ab"]
    assert call(agent, "GetWatcherEvents", **watcher).json() == {
        "events": [{"name": name, "type": "EVENT_TYPE_CREATE"} for name in "ab"]
    }
    assert call(agent, "GetWatcherEvents", **watcher).json() == {"events": []}
    kernel_limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    for turn in range(kernel_limit + 2000):
        files[turn % 2].write(b"x")
    for file in files:
        file.close()
    received = 0
    while (answer := call(agent, "GetWatcherEvents", **watcher).json()).get("events"):
        received += len(answer["events"])
    assert received >= kernel_limit and "events were lost" in answer["message"]
    assert call(agent, "RemoveWatcher", **watcher).json() == {}
    assert call(agent, "GetWatcherEvents", **watcher).json()["code"] == "not_found"
    assert [call(agent, "CreateWatcher").status for _ in range(33)] == [200] * 32 + [429]


def test_a_large_listing_is_whole_or_refused_and_takes_little_memory():
    with Agent(RELEASE_AGENT_BINARY) as agent:
        (agent.directory / "file").touch()
        (agent.directory / "d").mkdir()
        names = [f"{number:0250}" for number in range(21000)]
        for name in names[:15000]:
            os.link(agent.directory / "file", agent.directory / "d" / name)
        assert [entry["name"] for entry in call(agent, "ListDir", path="d").json()["entries"]] == names[:15000]
        for name in names[15000:]:
            os.link(agent.directory / "file", agent.directory / "d" / name)
        assert "more than 5 MiB" in call(agent, "ListDir", path="d").json()["message"]
        assert call(agent, "Remove", path="d").status == 200 and tree(agent.directory) == ["file"]
        assert agent.memory() < 16 * MIB


def test_a_tree_that_is_too_large_to_watch_is_refused_and_frees_its_share(agent):
    watcher = call(agent, "CreateWatcher", recursive=True).json()
    deep = agent.home.joinpath("tree", *["d" * 250] * 15)
    for number in range(1500):
        (deep / str(number)).mkdir(parents=True)
    assert "watch a smaller tree" in call(agent, "CreateWatcher", path="~", recursive=True).json()["message"]
    (agent.home / "tree").rename(agent.directory / "tree")
    while (answer := call(agent, "GetWatcherEvents", **watcher)).status == 200:
        pass
    assert "watch a smaller tree" in answer.json()["message"]
    assert call(agent, "CreateWatcher").status == 200


def test_large_and_many_transfers_take_little_memory():
    with Agent(RELEASE_AGENT_BINARY) as agent:
        start, end = form(("big", b"\0")).split(b"\0")
        connection = begin(agent, "POST", "/files", {**FORM, "Content-Length": str(len(start + end) + 1024 * MIB)})
        for piece in [start, *[bytes(MIB)] * 1024, end]:
            connection.send(piece)
        assert connection.getresponse().status == 200
        connection.close()
        room = bytearray(MIB)
        with begin(agent, "GET", address("big")).getresponse() as answer:
            assert sum(iter(lambda: answer.readinto(room), 0)) == 1024 * MIB
        stalled = [begin(agent, "GET", address("big")).getresponse() for _ in range(100)]
        packed = gzip.compress(bytes(MIB))
        assert set(in_parallel(lambda n: upload(agent, f"{n}", packed, PLAIN | GZIP).status, range(100))) == {200}
        assert agent.memory() < 16 * MIB
        for answer in stalled:
            answer.close()
        eventually(lambda: not descriptors(agent))


def test_downloads_that_nobody_reads_leave_room_for_large_heads(agent):
    (agent.directory / "big").touch()
    os.truncate(agent.directory / "big", 1024 * MIB)
    with contextlib.ExitStack() as stack:
        for _ in range(150):
            stalled = stack.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
            stalled.connect(("127.0.0.1", agent.port))
            stalled.sendall(
                f"GET /files?path=big HTTP/1.1\r\nHost: a\r\nBerth-Credential: {agent.credential}\r\n\r\n".encode()
            )
            assert stalled.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        # On a connection that has been used, as a gateway's mostly is.
        connection = stack.enter_context(contextlib.closing(begin(agent, "GET", "/health")))
        connection.getresponse().read()
        connection.request("GET", "/health", None, agent.headers | with_variables({"LARGE": "x" * 32_000}))
        assert connection.getresponse().status == 204
