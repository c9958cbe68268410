# From the root of a clone that holds model.automl: docker build -f examples/Dockerfile -t model .
FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
WORKDIR /app
# Named one by one, so that no table gets into the image.
COPY pyproject.toml README.md LICENSE ./
COPY automl automl
COPY benchmarks benchmarks
COPY ensemble_selection ensemble_selection
COPY evolution evolution
COPY game game
COPY metafeatures metafeatures
RUN pip install --no-cache-dir '.[serve]'
COPY --chown=nobody model.automl ./
USER nobody
EXPOSE 8080
CMD ["automl", "serve", "model.automl", "--host", "0.0.0.0", "--port", "8080"]
