#!/bin/sh
# Builds the release archives and their checksums.
#
#   scripts/dist.sh [DIRECTORY [OS/ARCH...]]
#
# The defaults are dist, and Linux and macOS on amd64 and arm64.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
out=${1:-$root/dist}
[ $# -eq 0 ] || shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$root"

version=$(git describe --tags --always --dirty 2>/dev/null || echo devel)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

for target; do
	os=${target%/*} arch=${target#*/}
	name=tokenpace_${version}_${os}_${arch}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags='-s -w' -o "$stage/$name/tokenpace" ./cmd/tokenpace
	for extra in README.md LICENSE docs; do
		[ ! -e "$extra" ] || cp -R "$extra" "$stage/$name/"
	done
	# COPYFILE_DISABLE keeps macOS from adding its ._ files.
	COPYFILE_DISABLE=1 tar -C "$stage" -czf "$stage/$name.tar.gz" "$name"
	echo "$out/$name.tar.gz"
done

cd "$stage"
if command -v sha256sum >/dev/null; then
	sha256sum -- *.tar.gz >checksums.txt
else
	shasum -a 256 -- *.tar.gz >checksums.txt
fi
# Nothing is published unless every target was built.
mv -- *.tar.gz checksums.txt "$out/"
echo "$out/checksums.txt"
