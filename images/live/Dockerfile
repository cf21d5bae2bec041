ARG PARENT
FROM ${PARENT}
ARG VERSION
# /app is where a checkout's image has OpenClaw, so the probes know one place.
RUN npm install --global --prefix /usr/local --cache /tmp/npm --no-audit --no-fund "openclaw@${VERSION}" \
 && rm -rf /tmp/npm \
 && ln -s /usr/local/lib/node_modules/openclaw /app
