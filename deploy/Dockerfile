# From the repository's root: docker build -f deploy/Dockerfile -t vaiven .
FROM python:3.14-slim
RUN pip install --no-cache-dir uv
WORKDIR /opt/vaiven
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY src src
RUN uv sync --locked --no-dev --no-editable --no-cache --compile-bytecode --extra cluster \
    && useradd --create-home vaiven
ENV PATH=/opt/vaiven/.venv/bin:$PATH
USER vaiven
# The settings, the data directory and downloaded models are stored here.
WORKDIR /home/vaiven
VOLUME /home/vaiven
EXPOSE 8000
ENTRYPOINT ["vaiven"]
CMD ["serve", "--host", "0.0.0.0", "--log-format", "json"]
