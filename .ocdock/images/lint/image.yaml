# yaml-language-server: $schema=../../../schema/image.json
# Any image based on Debian.
parent: ${{ env.OCDOCK_BASE_IMAGE || 'debian:13-slim' }}
