description: Gateway turns through the Codex plugin and the real Codex app server
extends: [_probe, _scripted]
manual: true
cores: 1
checkout: false
run: node /ocdock/probes/codex-harness.ts
release:
  # Later releases do not bundle the plugin, so it goes into npm's cache for the probe to install. An
  # unpublished release has none of its own version yet, so this takes the newest that is not newer.
  setup:
    run: |
      [ ! -e /app/dist/extensions/codex ] || exit 0
      subject=$(node -p 'require("/app/package.json").version')
      found=$(npm view --json "@openclaw/codex@<=$subject" version) || { echo "$found" | grep -q E404; exit; }
      plugin=$(echo "$found" | grep -o '"[0-9][^"]*"' | tr -d '"' | sort -V | tail -n 1)
      npm install --prefix /tmp/plugin --legacy-peer-deps --ignore-scripts --no-audit --no-fund "@openclaw/codex@$plugin"
      rm -rf /tmp/plugin /tmp/node-compile-cache
      echo "$plugin" >~/codex-plugin-version
