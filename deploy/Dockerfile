# From the repository's root: docker build -f deploy/Dockerfile -t attemptlog .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv export --quiet --frozen --no-dev --no-emit-project --extra s3 --output-file requirements.txt \
    && uv venv /opt/attemptlog \
    && uv pip install --python /opt/attemptlog --compile-bytecode --require-hashes --requirement requirements.txt
COPY . .
RUN uv pip install --python /opt/attemptlog --compile-bytecode --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home attemptlog \
    && install --directory --owner attemptlog --group attemptlog /data /logs
COPY --from=build /opt/attemptlog /opt/attemptlog
ENV PATH=/opt/attemptlog/bin:$PATH
ENV ATTEMPTLOG_DATA=/data
ENV ATTEMPTLOG_HOST=0.0.0.0
ENV ATTEMPTLOG_PORT=8080
USER 10001:10001
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["attemptlog"]
CMD ["--help"]
