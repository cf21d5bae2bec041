# The probes' npm dependencies, apart from `live` so that neither rebuilds the other.
parent: ${{ env.OCDOCK_BASE_IMAGE || 'node:24-bookworm' }}
