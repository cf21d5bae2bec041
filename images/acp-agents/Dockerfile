# Droid and opencode, at the same place as the CLIs of images/agent-clis. They are large, and only
# manual jobs need them.
ARG PARENT
FROM ${PARENT}

ARG DROID_VERSION
ARG OPENCODE_VERSION

ENV PATH=/opt/agent-clis/bin:${PATH}

# opencode brings a build for each kind of processor, and installs one of them in its own bin/.
RUN npm install --global --prefix /opt/agent-clis --cache /tmp/npm --no-audit --no-fund \
        "droid@${DROID_VERSION}" "opencode-ai@${OPENCODE_VERSION}" \
    && rm -rf /tmp/npm /opt/agent-clis/lib/node_modules/opencode-ai/node_modules \
    && droid --version && opencode --version
