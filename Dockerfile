ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
# The CPU build of torch by default. For CUDA: --build-arg TORCH_INDEX_URL=https://pypi.org/simple
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
WORKDIR /src
COPY constraints.txt .
RUN python3 -m venv /opt/modelmath \
 && /opt/modelmath/bin/pip install --no-cache-dir --index-url "${TORCH_INDEX_URL}" "$(grep '^torch==' constraints.txt)"
COPY . .
RUN /opt/modelmath/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 modelmath && install -d -o modelmath -m 700 /data
COPY --from=build /opt/modelmath /opt/modelmath
ENV PATH=/opt/modelmath/bin:$PATH MODELMATH_DATA_DIR=/data PYTHONUNBUFFERED=1
USER modelmath
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=30s \
  CMD ["python3", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["modelmath", "serve", "--host", "0.0.0.0"]
