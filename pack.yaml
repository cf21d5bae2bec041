name: openclaw
recognise: { file: package.json, matches: '"name":\s*"openclaw"' }
package: openclaw
packing: package
image: live
profile: ${{ env.OPENCLAW_PROFILE_FILE || '~/.profile' }}
flags:
  no-build: OPENCLAW_SKIP_DOCKER_BUILD
  logins: OPENCLAW_DOCKER_AUTH_DIRS
excludes:
  - node_modules
  - dist
  - dist-runtime
  - .artifacts
  - .pnpm-store
  - .tmp
  - .tmp-precommit-venv
  - .worktrees
  - __openclaw_vitest__
  - apps/*/.build
  - apps/*/*.bun-build
  - apps/*/.gradle
  - apps/*/.kotlin
  - apps/*/build
