parent: ${{ env.OCDOCK_BASE_IMAGE || 'node:24-bookworm' }}
args:
  CLAUDE_VERSION: ${{ env.OCDOCK_CLAUDE_VERSION || '2.1.358' }}
  CODEX_VERSION: ${{ env.OCDOCK_CODEX_VERSION || '0.177.3' }}
  # From 0.60.0 on, Gemini CLI ignores a system settings file that root does not own. That file is
  # how OpenClaw hands over its MCP tools, so the cron step of cli-backend:gemini fails there.
  GEMINI_VERSION: ${{ env.OCDOCK_GEMINI_VERSION || '0.59.0' }}
  # 0.59.0 cannot load an ACP session, which OpenClaw does for each turn.
  GEMINI_ACP_VERSION: ${{ env.OCDOCK_GEMINI_ACP_VERSION || env.OCDOCK_GEMINI_VERSION || '0.72.0' }}
  CLAUDE_ACP_VERSION: ${{ env.OCDOCK_CLAUDE_ACP_VERSION || '0.101.0' }}
  CODEX_ACP_VERSION: ${{ env.OCDOCK_CODEX_ACP_VERSION || '0.16.0' }}
