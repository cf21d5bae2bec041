description: The checkout's test of its OpenShell sandbox backend, in an engine of the job's own
extends: [_suite, _engine]
tools: { /opt/openshell: openshell }
run: node /ocdock/probes/openshell.ts "$@"
timeout: 30m
mock:
  image: probe-deps
  docker: null
  tools: null
  run: echo "this suite pulls images; run it without --mock"; exit 77
