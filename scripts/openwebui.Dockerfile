# Open WebUI from PyPI, for machines that cannot pull the official image. See scripts/openwebui-image.
ARG BASE=node:24-bookworm
FROM ${BASE}
ARG VERSION

# Local models, speech, OCR and office formats are left out. They take gigabytes, PyTorch and CUDA
# among them, and Open WebUI imports them only on use. So are the browser's Python and source maps.
ARG LEFT_OUT="accelerate einops faster-whisper nltk onnxruntime opencv-python-headless openpyxl \
    opensearch-py pandas pyarrow python-pptx rapidocr-onnxruntime sentence-transformers \
    sentencepiece soundfile transformers unstructured google-api-python-client kubernetes"

# The packages after open-webui would have come with those left out, and it needs them itself.
# The pinned version of ddgs (web search) is not on offer any more, so any later one is taken.
RUN apt-get update -q \
    && apt-get install -qy --no-install-recommends python3-venv \
    && python3 -m venv /tmp/uv \
    && /tmp/uv/bin/pip install --quiet --no-cache-dir uv \
    && printf '%s\n' ${LEFT_OUT} >/tmp/left-out.txt \
    && echo 'ddgs>=9.11' >/tmp/unpinned.txt \
    && /tmp/uv/bin/uv venv --python /usr/bin/python3 /opt/open-webui \
    && /tmp/uv/bin/uv pip install --no-cache --compile-bytecode --python /opt/open-webui \
        --excludes /tmp/left-out.txt --overrides /tmp/unpinned.txt \
        "open-webui==${VERSION}" beautifulsoup4 huggingface-hub websocket-client \
    && cd /opt/open-webui/lib/python3*/site-packages/open_webui/frontend \
    && find . -name '*.map' -delete \
    && rm -rf pyodide /tmp/uv /tmp/*.txt /var/lib/apt/lists/*

# An external embedding engine keeps Open WebUI from looking for the local one.
ENV PATH=/opt/open-webui/bin:${PATH} DATA_DIR=/var/lib/open-webui RAG_EMBEDDING_ENGINE=openai PORT=8080

# The official image starts from this path.
WORKDIR /app/backend
RUN mkdir "${DATA_DIR}" && echo 'exec open-webui serve --port "$PORT"' >start.sh
CMD ["bash", "start.sh"]
