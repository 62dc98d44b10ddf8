# The modules beside the main one keep test and generator dependencies out of the product.
MODULES := . e2e grafana
FUZZTIME ?= 2m

.PHONY: build test race lint e2e bench soak fuzz accuracy verdicts generate dist

build:
	CGO_ENABLED=0 go build -trimpath -o bin/tokenpace ./cmd/tokenpace

test:
	go test ./...

race:
	go test -race ./...

lint:
	for module in $(MODULES); do (cd $$module && go vet ./... && golangci-lint run ./...) || exit 1; done
	cd e2e/vllm && ruff check --no-cache . && ruff format --no-cache --check . && mypy --cache-dir=/dev/null

# One package at a time, so that tests which compare timings have the machine to themselves.
e2e:
	cd grafana && go test ./...
	cd e2e && go test -count=1 -p 1 -parallel 8 -timeout 20m ./...

bench:
	cd e2e && go run ./bench $(ARGS)

soak:
	cd e2e && go run ./soak $(ARGS)

fuzz:
	for package in $$(grep -rl --include='*_test.go' '^func Fuzz' internal proxy exporter | xargs -n 1 dirname | sort -u); do \
		for target in $$(go test -list '^Fuzz' ./$$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) ./$$package || exit 1; \
		done; \
	done

accuracy:
	cd e2e && go run ./phases $(ARGS)
	cd e2e && go run ./accuracy/table

verdicts:
	cd e2e && go run ./verdicts $(ARGS)

generate:
	TOKENPACE_UPDATE_DOCS=1 go test ./cmd/tokenpace -run TestReferencePages
	go generate ./internal/request
	cd grafana && go run .
	go run ./deploy/generate

dist:
	scripts/dist.sh
