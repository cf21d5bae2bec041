# The agent CLIs and their ACP adapters, all under /opt/agent-clis. Recipes mount that folder with
# `tools:`, so a new OpenClaw image never reinstalls them.
ARG PARENT
FROM ${PARENT}

ARG CLAUDE_VERSION
ARG CODEX_VERSION
ARG GEMINI_VERSION
ARG CLAUDE_ACP_VERSION
ARG CODEX_ACP_VERSION

ENV NPM_CONFIG_PREFIX=/opt/agent-clis \
    NPM_CONFIG_AUDIT=false \
    NPM_CONFIG_FUND=false \
    NPM_CONFIG_UPDATE_NOTIFIER=false \
    PATH=/opt/agent-clis/bin:${PATH}

# The Claude adapter carries a second copy of Claude Code. It is dropped, and CLAUDE_CODE_EXECUTABLE
# points the adapter at the first, so that one version is tested and reported.
RUN npm install --global --cache /tmp/npm \
        "@anthropic-ai/claude-code@${CLAUDE_VERSION}" \
        "@openai/codex@${CODEX_VERSION}" \
        "@google/gemini-cli@${GEMINI_VERSION}" \
        "@agentclientprotocol/claude-agent-acp@${CLAUDE_ACP_VERSION}" \
        "@zed-industries/codex-acp@${CODEX_ACP_VERSION}" \
    && rm -rf /tmp/npm /opt/agent-clis/lib/node_modules/@agentclientprotocol/claude-agent-acp/node_modules/@anthropic-ai/claude-agent-sdk-* \
    && claude --version && codex --version && gemini --version

# Gemini CLI once more, as an ACP server: image.yaml says why.
ARG GEMINI_ACP_VERSION
RUN npm install --prefix /opt/agent-clis/acp --global --cache /tmp/npm "@google/gemini-cli@${GEMINI_ACP_VERSION}" \
    && rm -rf /tmp/npm
