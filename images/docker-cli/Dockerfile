# The client of a job's own engine, with its plugins such as buildx, in one folder for `tools:`.
ARG PARENT
FROM ${PARENT}
RUN mkdir -p /opt/docker/bin \
 && cp -L "$(command -v docker)" /opt/docker/bin/ \
 && plugins=/usr/local/libexec/docker/cli-plugins \
 && if [ -d "$plugins" ]; then cp -RL "$plugins" /opt/docker/; fi
