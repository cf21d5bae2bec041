# OpenClaw's ACP plugin, for releases that do not bundle it. A job under --mock has no network to
# install it from. If the registry has no such version the folder stays empty, and acp-bind skips.
ARG PARENT
FROM ${PARENT}
ARG VERSION
WORKDIR /opt/acp-plugin
RUN if npm install --prefix . --legacy-peer-deps --cache /tmp/npm --no-audit --no-fund \
        "@openclaw/acpx@${VERSION}" 2>/tmp/errors; then \
        ln -sfn /app node_modules/openclaw; \
    else \
        cat /tmp/errors >&2; \
        grep -Eq 'code (E404|ETARGET)' /tmp/errors && grep -Fq "@openclaw/acpx@${VERSION}" /tmp/errors; \
    fi \
    && rm -rf /tmp/npm /tmp/errors
