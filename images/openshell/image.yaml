parent: ${{ env.OCDOCK_OPENSHELL_BASE_IMAGE || 'python:3.13-slim-trixie' }}
args:
  # The last one with `gateway start`, which the checkout's test calls.
  OPENSHELL_VERSION: ${{ env.OCDOCK_OPENSHELL_VERSION || '0.0.36' }}
override: ${{ env.OCDOCK_OPENSHELL_IMAGE }}
