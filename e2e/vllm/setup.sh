#!/usr/bin/env bash
# Installs vLLM from conda-forge for a machine with no GPU, with a model that has no weights, into $SLEEPGPU_HOME.
# It needs micromamba on Linux x86-64, takes 3.4 GB, and does nothing if all is there.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
home=${SLEEPGPU_HOME:-$HOME/.cache/tokenpace-tools/vllm}

vllm=vllm=0.10.2
# vLLM's own list of dependencies asks for CUDA. These are the ones that its server and its benchmark need;
# plugin/sitecustomize.py stands in for three more.
packages=(
	python=3.11 'pytorch=2.8.0=cpu*' 'numpy<2.3' scipy pyyaml pillow tqdm psutil protobuf aiohttp cloudpickle regex py-cpuinfo
	sentencepiece setproctitle watchfiles msgspec blake3 cachetools cbor2 einops pybase64 python-json-logger partial-json-parser
	requests 'pydantic>=2.11.7,<2.13' diskcache fastapi=0.116.1 filelock gguf lark openai=1.109.1 prometheus_client pyzmq
	'transformers>=4.55.2,<4.57' uvloop uvicorn httptools python-multipart jinja2
)

if [[ $(cat "$home/env/.packages" 2>/dev/null) != "$vllm ${packages[*]}" ]]; then
	rm -rf "$home/env"
	micromamba create -y -q -p "$home/env" --override-channels -c conda-forge "${packages[@]}"
	# --no-deps still solves, and fails. A package that is given by its URL is installed as it is.
	url=$(micromamba search --override-channels -c conda-forge --json "$vllm" | "$home/env/bin/python" -c '
import json, sys
print(next(p["url"] for p in json.load(sys.stdin)["result"]["pkgs"] if "py311" in p["build"]))')
	micromamba install -y -q -p "$home/env" "$url"
	echo "$vllm ${packages[*]}" >"$home/env/.packages"
fi

if ! cmp -s "$here/make_model.py" "$home/model/.made-by"; then
	"$home/env/bin/python" "$here/make_model.py" "$home/model"
	cp "$here/make_model.py" "$home/model/.made-by"
fi
