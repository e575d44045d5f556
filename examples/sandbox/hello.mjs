// Needs `npm install e2b`, and E2B_API_URL, E2B_SANDBOX_URL and E2B_API_KEY as in docs/guides/sandboxes.md.
import {Sandbox} from 'e2b'

const box = await Sandbox.create('sandboxes')
await box.files.write('main.py', 'print("the answer is", 6 * 7)')
await box.commands.run('python main.py', {onStdout: console.log})

await box.pause()
console.log('paused, and after a new pod has started:')
await box.commands.run('python main.py', {onStdout: console.log})
await box.kill()
