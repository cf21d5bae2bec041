parent: ${{ env.OCDOCK_BASE_IMAGE || 'node:24-bookworm' }}
args:
  DROID_VERSION: ${{ env.OCDOCK_DROID_VERSION || '0.215.0' }}
  OPENCODE_VERSION: ${{ env.OCDOCK_OPENCODE_VERSION || '1.19.5' }}
