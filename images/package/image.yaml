parent: ${{ env.OCDOCK_BASE_IMAGE || 'node:24-bookworm' }}
args:
  VERSION: ${{ release }}
  TARBALL: ${{ tarball }}
