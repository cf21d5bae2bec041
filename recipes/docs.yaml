description: The format, style, links and anchors of the checkout's docs
extends: _suite
git: true
run: node /ocdock/probes/in-checkout.ts check:docs,docs:check-links:anchors
timeout: 30m
output: { proof: ['^checked_internal_links=[1-9]'], note: ['^(checked_internal|broken)_links='] }
mock:
  image: probe-deps
  run: echo "this suite downloads its linters; run it without --mock"; exit 77
