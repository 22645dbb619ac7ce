# MODEL=$PWD/served docker compose -f export/compose.yaml up
services:
  serving:
    image: tensorflow/serving:${SERVING_VERSION:-latest}
    command:
      - --model_config_file=/config/models.config
      - --batching_parameters_file=/config/batching.config
      - --enable_batching=${BATCHING:-true}
    ports: # Serving has no authentication, so it listens on the loopback interface only
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
    volumes:
      - ${MODEL:?set MODEL to the absolute path of the directory of versions}:/models/model:ro
      - ./models.config:/config/models.config:ro
      - ./batching.config:/config/batching.config:ro
