# Node without OpenClaw, and all that npm needs to install the release offline: its tarball, and a cache
# of its dependencies. /app has only the files that say which build that is.
ARG PARENT
FROM ${PARENT}
RUN install -d -o node -g node /opt/package /app
USER node
WORKDIR /opt/package
ARG VERSION
ARG TARBALL
RUN --mount=type=bind,target=/context \
    if [ -n "${TARBALL}" ]; then cp "/context/${TARBALL}" openclaw.tgz; \
    else npm pack --silent --cache /tmp/npm "openclaw@${VERSION}" && mv openclaw-*.tgz openclaw.tgz; fi \
 && npm install --global --prefix /tmp/prefix --cache npm-cache --ignore-scripts --no-audit --no-fund ./openclaw.tgz \
 && (cd /tmp/prefix/lib/node_modules/openclaw && cp --parents package.json dist/build-info.json /app) \
 && rm -rf /tmp/npm /tmp/prefix
WORKDIR /home/node
