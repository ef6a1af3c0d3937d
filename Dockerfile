FROM python:3.12-slim AS build
# PyPI's torch brings CUDA libraries that the service never uses.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/venv/bin:$PATH
WORKDIR /src
COPY constraints.txt .
RUN python -m venv /opt/venv && pip install --no-deps -c constraints.txt --index-url "$TORCH_INDEX" torch
COPY pyproject.toml README.md LICENSE ./
COPY app app
RUN pip install -c constraints.txt ".[all]"

FROM python:3.12-slim
# LightGBM needs OpenMP, and PNG charts need a font.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 fonts-dejavu-core \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home whyserve \
    && install -d -o whyserve /models
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH \
    WHYSERVE_REGISTRY=/models \
    WHYSERVE_HOST=0.0.0.0 \
    NUMBA_CACHE_DIR=/models/.kernels
USER 10001
WORKDIR /home/whyserve
VOLUME /models
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f\"http://127.0.0.1:{os.environ.get('WHYSERVE_PORT', 8000)}/readyz\")"]
ENTRYPOINT ["whyserve"]
CMD ["serve"]
