# OpenClaw, built, at /app: by the checkout's own Dockerfile, or from npm by the one in this folder.
context: .
target: build
args:
  OPENCLAW_NODE_BOOKWORM_IMAGE: ${{ env.OPENCLAW_NODE_BOOKWORM_IMAGE || env.OCDOCK_BASE_IMAGE }}
  OPENCLAW_BUN_IMAGE: ${{ env.OPENCLAW_BUN_IMAGE }}
  # Only the plugins named here get their dependencies. `acp-bind` needs acpx, and OpenAI's own
  # address selects the Codex harness.
  OPENCLAW_EXTENSIONS: acpx codex ${{ env.OPENCLAW_DOCKER_BUILD_EXTENSIONS || env.OPENCLAW_EXTENSIONS }}
  OPENCLAW_BUNDLED_PLUGIN_DIR: ${{ env.OPENCLAW_BUNDLED_PLUGIN_DIR }}
# Tests and docs are read from the stage, so an edit to one builds nothing.
# The workspace templates live among the docs, but the CLI reads them from /app.
inputs:
  - '**'
  - '!**/*.test.ts'
  - '!test/**'
  - '!vitest*.ts'
  - '!.github/**'
  - '!README.md'
  - '!CHANGELOG.md'
  - '!CONTRIBUTING.md'
  - '!docs/**'
  - 'docs/reference/templates/**'
override: ${{ env.OPENCLAW_LIVE_IMAGE }}
release:
  context: null
  target: null
  inputs: null
  override: null
  parent: ${{ env.OCDOCK_BASE_IMAGE || 'node:24-bookworm' }}
  args:
    VERSION: ${{ release }}
    TARBALL: ${{ tarball }}
    OPENCLAW_NODE_BOOKWORM_IMAGE: null
    OPENCLAW_BUN_IMAGE: null
    OPENCLAW_EXTENSIONS: null
    OPENCLAW_BUNDLED_PLUGIN_DIR: null
