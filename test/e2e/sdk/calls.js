// The body of a function for run_sdk. It tries each call that docs/sandbox-api.md lists, and returns what became of it.
const box = await Sandbox.create(given.template, {envs: {GIVEN: 'at create'}, metadata: {test: given.template}})
const {commands, files, pty} = box
const id = box.sandboxId
const out = async (command, options) => (await commands.run(command, options)).stdout
const text = data => new TextEncoder().encode(data)
const same = assert.deepEqual

// The gateway has no TLS, and no name server knows its domain.
const {request} = await import('node:http')
const visit = (address, method = 'GET', body = '') => new Promise((resolve, reject) => {
  const url = new URL(address)
  const options = {method, headers: {host: url.host, 'content-type': 'application/octet-stream'}}
  request(new URL(url.pathname + url.search, process.env.E2B_API_URL), options, async answer => {
    resolve(Buffer.concat(await answer.toArray()).toString())
  }).on('error', reject).end(body)
})
const byHost = async () => {
  const {E2B_SANDBOX_URL} = process.env
  delete process.env.E2B_SANDBOX_URL
  return Sandbox.connect(id).finally(() => Object.assign(process.env, {E2B_SANDBOX_URL}))
}

const terminal = {shown: ''}
const onData = data => terminal.shown += Buffer.from(data)
const typed = async (line, wanted) => {
  await pty.sendInput(terminal.pid, text(`${line}\n`))
  await until(() => terminal.shown.includes(wanted))
}
let cat

const calls = {
  'Sandbox.create': async () => same(await out('echo $GIVEN; id -u; pwd'), `at create\n${given.uid}\n/work\n`),
  'Sandbox.connect': async () => same((await Sandbox.connect(id)).sandboxId, id),
  'Sandbox.list': async () => {
    const found = await Sandbox.list({query: {metadata: {test: given.template}}}).nextItems()
    same(found.map(item => item.sandboxId), [id])
  },
  getInfo: async () => same((await box.getInfo()).templateId, given.template),
  setTimeout: async () => {
    await box.setTimeout(3600_000)
    assert((await box.getInfo()).endAt > Date.now() + 3000_000)
  },
  isRunning: async () => same(await box.isRunning(), true),

  'files.write': async () => {
    await files.write('dir/a b é.bin', new Uint8Array([0, 255, 10]).buffer)
    same(await out('od -An -tx1 dir/*.bin'), ' 00 ff 0a\n')
  },
  'files.writeFiles': async () => {
    await files.writeFiles([{path: 'dir/one', data: '1'}, {path: 'dir/deep/two', data: '22'}])
    same(await out('cat dir/one dir/deep/two'), '122')
  },
  'files.read': async () => same([...await files.read('dir/a b é.bin', {format: 'bytes'})], [0, 255, 10]),
  'files.list': async () => {
    const names = (await files.list('dir', {depth: 2})).map(entry => entry.name)
    same(names.sort(), ['a b é.bin', 'deep', 'one', 'two'])
  },
  'files.getInfo': async () => same((await files.getInfo('dir/deep/two')).size, 2),
  'files.exists': async () => same([await files.exists('dir/one'), await files.exists('dir/none')], [true, false]),
  'files.makeDir': async () => same([await files.makeDir('made/here'), await files.makeDir('made')], [true, false]),
  'files.rename': async () => {
    await files.rename('dir/one', 'made/here/one')
    same(await files.read('made/here/one'), '1')
  },
  'files.remove': async () => {
    await files.remove('made')
    same(await files.exists('made'), false)
  },
  'files.watchDir': async () => {
    const events = []
    const watch = await files.watchDir('dir', event => events.push(event), {recursive: true})
    await out('touch dir/deep/new')
    await until(() => events.some(event => event.name == 'deep/new' && event.type == 'create'))
    await watch.stop()
  },
  downloadUrl: async () => same(await visit(await (await byHost()).downloadUrl('dir/deep/two')), '22'),
  uploadUrl: async () => {
    await visit(await (await byHost()).uploadUrl('posted'), 'POST', 'by address')
    same(await files.read('posted'), 'by address')
  },

  'commands.run': async () => {
    const streamed = []
    const options = {cwd: 'dir', envs: {OWN: 'x'}, onStdout: data => streamed.push(data)}
    const {exitCode, stderr} = await failure(commands.run('echo $OWN $PWD; echo bad >&2; exit 3', options))
    same([streamed.join(''), stderr, exitCode], ['x /work/dir\n', 'bad\n', 3])
    same((await failure(commands.run('sleep 1000', {timeoutMs: 300}))).name, 'TimeoutError')
    const other = commands.run('id -un', {user: 'nobody', cwd: '/'})
    if (given.uid) assert.match((await failure(other)).message, /nobody/)
    else same((await other).stdout, 'nobody\n')
  },
  'commands.list': async () => {
    cat = await commands.run('cat', {background: true, stdin: true})
    assert((await commands.list()).some(item => item.pid == cat.pid))
  },
  'commands.connect': async () => {
    await cat.disconnect()
    const elsewhere = await Sandbox.connect(id, {apiUrl: given.secondGateway, sandboxUrl: given.secondGateway})
    cat = await elsewhere.commands.connect(cat.pid)
  },
  'commands.sendStdin': async () => {
    await commands.sendStdin(cat.pid, 'typed')
    await until(() => cat.stdout == 'typed')
  },
  'commands.closeStdin': async () => {
    await commands.closeStdin(cat.pid)
    same((await cat.wait()).exitCode, 0)
  },
  'commands.kill': async () => {
    const sleeper = await commands.run('sleep 1000', {background: true})
    same(await commands.kill(sleeper.pid), true)
    same((await failure(sleeper.wait())).name, 'CommandExitError')
  },

  'pty.create': async () => {
    terminal.handle = await pty.create({cols: 80, rows: 24, onData})
    terminal.pid = terminal.handle.pid
  },
  'pty.sendInput': () => typed('stty size', '24 80'),
  'pty.connect': async () => {
    await terminal.handle.disconnect()
    await pty.connect(terminal.pid, {onData})
    await typed('echo $((6 * 7))', '42')
  },
  'pty.resize': async () => {
    await pty.resize(terminal.pid, {cols: 132, rows: 50})
    await typed('stty size', '50 132')
  },
  'pty.kill': async () => same(await pty.kill(terminal.pid), true),

  getHost: async () => {
    await commands.run(given.server, {background: true})
    await until(async () => await visit(`http://${box.getHost(3000)}/posted`) == 'by address')
  },
  pause: async () => {
    same([await box.pause(), (await box.getInfo()).state], [true, 'paused'])
    same([await files.read('posted'), await commands.list()], ['by address', []])
  },

  fork: () => box.fork(),
  createSnapshot: () => box.createSnapshot(),
  listSnapshots: () => box.listSnapshots().nextItems(),
  'Sandbox.deleteSnapshot': () => Sandbox.deleteSnapshot('any'),
  getMetrics: () => box.getMetrics(),
  updateNetwork: () => box.updateNetwork({denyOut: ['0.0.0.0/0']}),
  'Template.build': () => e2b.Template.build(e2b.Template().fromImage('any'), 'name'),
  'Volume.create': () => e2b.Volume.create('name'),
  'Secret.create': () => e2b.Secret.create('name', 'value'),

  kill: async () => same([await box.kill(), await box.isRunning()], [true, false]),
}

const outcomes = {}
for (const [name, call] of Object.entries(calls)) {
  outcomes[name] = await call().then(() => 'works', error => /^501: Berth /.test(error.message) ? 'refused' : error.stack)
}
return outcomes
