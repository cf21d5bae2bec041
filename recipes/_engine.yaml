# For the checkout's commands that call `docker`: an engine of the job's own, and its client.
docker: true
tools: { /opt/docker: docker-cli }
env:
  # They mount folders of the home, and the engine sees only /tmp and the checkout.
  HOME: /tmp/home
release:
  docker: null
  tools: null
