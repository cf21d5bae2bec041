# OpenShell's CLI, in one folder for `tools:`. It needs a newer C library than OpenClaw's image has,
# so it takes this image's along. A wrapper script would not do, as the CLI starts its own file again.
ARG PARENT
FROM ${PARENT}
ARG OPENSHELL_VERSION
WORKDIR /opt/openshell
RUN python3 -m venv /tmp/venv \
 && /tmp/venv/bin/pip install --no-cache-dir --no-deps "openshell==${OPENSHELL_VERSION}" patchelf \
 && cp /tmp/venv/bin/openshell . \
 && mkdir lib \
 && ldd openshell | grep -o '/[^ ]*' | xargs cp -L -t lib \
 && /tmp/venv/bin/patchelf --set-interpreter "$PWD"/lib/ld-linux* --force-rpath --set-rpath "$PWD/lib" openshell \
 && rm -rf /tmp/venv \
 && ./openshell --version
