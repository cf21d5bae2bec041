# The image of the engine itself, docker:29.8.1-dind, so that nothing more is pulled.
parent: ${{ env.OCDOCK_ENGINE_IMAGE || 'docker@sha256:3f3c01aaaebf7cce837356b688b7c059a4749f10bd7660dec7c58fc454a283f0' }}
