ARG PARENT
FROM ${PARENT}
ARG VERSION
# An unpublished package, in the build's context.
ARG TARBALL
# npm leaves Node's compile cache behind as root's, so that OpenClaw could not keep its own there.
# /app is where a checkout's image has OpenClaw, so the probes know one place.
RUN --mount=type=bind,target=/context \
    package="${TARBALL:+/context/$TARBALL}" \
 && npm install --global --prefix /usr/local --cache /tmp/npm --no-audit --no-fund "${package:-openclaw@$VERSION}" \
 && rm -rf /tmp/npm /tmp/node-compile-cache \
 && ln -s /usr/local/lib/node_modules/openclaw /app
