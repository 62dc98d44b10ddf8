#!/usr/bin/env bash
# vllm.sh serve PORT [FLAG...]: serves the model "tiny" on 127.0.0.1. plugin/sleepgpu says which files steer it.
# vllm.sh bench URL [FLAG...]: runs `vllm bench serve` with random prompts against that model.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
home=${SLEEPGPU_HOME:-$HOME/.cache/tokenpace-tools/vllm}
if [[ ! -f $home/model/.made-by ]]; then
	echo "vLLM is not installed in $home: run $here/setup.sh" >&2
	exit 1
fi

if [[ $# -ge 2 && $1 == serve ]]; then
	command=(serve "$home/model" --host 127.0.0.1 --port "$2" --load-format dummy --enforce-eager --swap-space 0 --disable-uvicorn-access-log)
elif [[ $# -ge 2 && $1 == bench ]]; then
	command=(bench serve --base-url "$2" --model "$home/model" --dataset-name random --ignore-eos)
else
	echo "usage: vllm.sh serve PORT [FLAG...], or vllm.sh bench URL [FLAG...]" >&2
	exit 2
fi

mkdir -p "$home/cache"
export PYTHONPATH=$here/plugin PYTHONNOUSERSITE=1 PYTHONDONTWRITEBYTECODE=1 OMP_NUM_THREADS=1 TOKENIZERS_PARALLELISM=false
export VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 VLLM_HOST_IP=127.0.0.1 VLLM_USE_V1=1
export HF_HOME=$home/cache VLLM_CACHE_ROOT=$home/cache VLLM_CONFIG_ROOT=$home/cache VLLM_RPC_BASE_PATH=$home/cache
export TORCHINDUCTOR_CACHE_DIR=$home/cache
exec "$home/env/bin/python" -m vllm.entrypoints.cli.main "${command[@]}" --served-model-name tiny "${@:3}"
