# Two images: `predictor` has no torch, and `full` also extracts and trains, on CPU or GPU.
FROM python:3.11.14-slim-bookworm AS base

FROM base AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM base AS predictor-packages
COPY requirements/predictor.txt /
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --no-deps -r /predictor.txt

FROM predictor-packages AS full-packages
COPY requirements/all.txt /
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps -r /all.txt

FROM base AS runtime
RUN useradd --create-home --uid 10001 kinesight && install -d -o kinesight /cache /state
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    KINESIGHT_CACHE_DIR=/cache/kinesight \
    KINESIGHT_STATE_DIR=/state \
    HF_HOME=/cache/huggingface
WORKDIR /home/kinesight
ENTRYPOINT ["kinesight"]

FROM runtime AS predictor
COPY --from=predictor-packages /opt/venv /opt/venv
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-deps /wheel/*.whl
USER kinesight
CMD ["predictor", "--host", "0.0.0.0"]

FROM runtime AS full
# The image has no C compiler, which torch would need to build GPU kernels while it runs.
ENV TORCH_DISABLE_NATIVE_JIT=1
COPY --from=full-packages /opt/venv /opt/venv
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-deps /wheel/*.whl
USER kinesight
CMD ["serve", "--host", "0.0.0.0"]
