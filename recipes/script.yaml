description: The checkout's own test:docker:NAME script, named after `--`, in an engine of the job's own
extends: [_probe, _engine]
manual: true
cores: 2
git: true
auth: { all: '${{ env.OCDOCK_SCRIPT_LOGINS }}' }
docker: { images: ['${{ env.OPENCLAW_DOCKER_E2E_IMAGE }}'] }
pass_env: [OPENCLAW_DOCKER_E2E_IMAGE, OCDOCK_PACKAGE_BUILD]
run: node /ocdock/probes/script.ts "$@"
timeout: 2h
release:
  image: probe-deps
  auth: null
  run: echo "a release has no scripts; run this on a checkout"; exit 77
