description: An older release's config, login, session and plugin survive the update to this one
extends: _package
matrix:
  from:
    - previous
    - { name: 2026.6.9, manual: true }
    - { name: 2026.7.35, manual: true }
    - { name: 2026.8.2, manual: true }
timeout: 45m
release:
  setup:
    env:
      FROM: ${{ env.OCDOCK_UPGRADE_FROM || matrix.from }}
    run: |
      if [ "$FROM" = previous ]; then
        subject=$(node -p 'require("/app/package.json").version')
        FROM=$(npm view --cache /tmp/npm --json "openclaw@<$subject" version | grep -o '"[0-9.]*"' | tr -d '"' | sort -V | tail -n 1)
        [ -n "$FROM" ] || { echo "the npm registry named no release before $subject"; exit 1; }
      fi
      npm install --global --prefix ~/older-release --cache /tmp/npm --no-audit --no-fund "openclaw@$FROM"
      rm -rf /tmp/npm /tmp/node-compile-cache
  run: node /ocdock/probes/upgrade.ts
