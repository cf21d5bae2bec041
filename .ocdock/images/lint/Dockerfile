ARG PARENT
FROM ${PARENT}
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-jsonschema python3-yaml shellcheck \
 && rm -rf /var/lib/apt/lists/*
