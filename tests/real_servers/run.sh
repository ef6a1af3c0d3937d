#!/bin/sh
# Test against real model servers, each installed in an environment of its own.
# Usage: run.sh PYTHON [pytest arguments], where PYTHON is the project's interpreter.
set -eu
python=$1
shift
cd "$(dirname "$0")/../.."

# The servers unpickle models that the tests train, so they get the project's versions.
pinned() {
    "$python" -c "import importlib.metadata as m; print('$1==' + m.version('${2:-$1}'))"
}

install() {
    environment=.venv-integrations/$1
    shift
    "$python" -m uv venv --quiet --allow-existing --python "$python" "$environment"
    "$python" -m uv pip install --quiet --python "$environment" "$(pinned scikit-learn)" "$@"
}

install mlflow "mlflow>=3" "$(pinned pandas)"
install mlserver mlserver==1.7.1 mlserver-sklearn==1.7.1 "$(pinned pandas)"
install kserve kserve==0.21.0

exec "$python" -m pytest tests/real_servers "$@"
