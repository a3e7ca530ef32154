# Every target does its own set-up. Go and Docker are all that has to be installed first.

PREFIX  ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Recordings made by others, which are not part of the project.
SHARED  ?= $(abspath ../shared)
DIST    ?= dist

TOOLS   := .tools/bin
LDFLAGS := -s -w -X github.com/squadplane/squad/proto/show.version=$(VERSION)
ARCHES  := amd64 arm64
# These leave out library code that squad never calls and every start would pay to initialise.
TAGS    := urfave_cli_no_docs,grpcnotrace

# A tool runs only a few times, so compiling it fast matters more than its speed.
QUICK_INSTALL := CGO_ENABLED=0 GOBIN=$(abspath $(TOOLS)) go install -ldflags '-s -w' \
	$(foreach tree,github.com google.golang.org buf.build,-gcflags '$(tree)/...=-N -l -dwarf=false')

.PHONY: build run demo install dist test test-install bench soak load conformance lint vuln generate check-generated image peers clean

build:
	CGO_ENABLED=0 go build -tags $(TAGS) -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...
	for arch in $(ARCHES); do \
		CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build -buildvcs=false -ldflags '-s -w' \
			-o bin/squad-guest-linux-$$arch ./sandbox/guest/squad-guest || exit; \
	done

# The plane runs without Docker and says what is wrong, so a failure here does not stop it.
run: build
	-@sandbox/image/bootstrap.sh
	@.tools/run.sh

demo: build image
	@CGO_ENABLED=0 go run ./plane/planetest/demo bin

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install -m 755 bin/squad bin/squadd $(ARCHES:%=bin/squad-guest-linux-%) $(DESTDIR)$(PREFIX)/bin

dist:
	go run -tags $(TAGS) ./console/internal/install/dist -out '$(DIST)' -version '$(VERSION)' -tags $(TAGS)

image:
	@sandbox/image/bootstrap.sh
	@CGO_ENABLED=0 go run ./sandbox/image/squad-image >/dev/null

peers:
	@.tools/peers.sh

test: image peers $(TOOLS)/grpcurl
	RAPID_SEED=$(or $(SEED),1) go test -race -count=1 -timeout 12m ./...

# Builds for four platforms, and so is not part of `make test`.
test-install: image peers
	go test -tags install -count=1 -timeout 45m ./console/internal/install/dist

bench: build image
	CGO_ENABLED=0 go run ./plane/planetest/bench -bin bin $(ROWS)

soak: image
	go test -count=1 -v -timeout 2h ./plane/planetest/soak -agents $(or $(AGENTS),20) -kills $(or $(KILLS),200) -seed $(or $(SEED),1)

load: build image
	CGO_ENABLED=0 go run ./plane/planetest/bench -bin bin -load $(ROWS)

conformance:
	@if [ -d "$(SHARED)/data" ]; then \
		SQUAD_SHARED="$(SHARED)" go test -race -tags conformance -run Conformance ./plane/internal/model/llm ./plane/internal/fleet/runnable; \
	else \
		echo "No recordings in $(SHARED)/data, so nothing was replayed; set SHARED to their folder."; \
	fi

lint: $(TOOLS)/golangci-lint $(TOOLS)/buf
	$(TOOLS)/golangci-lint run --build-tags conformance,install ./...
	go vet ./...
	$(TOOLS)/buf lint
	$(TOOLS)/buf format --diff --exit-code
	.tools/breaking.sh $(TOOLS)/buf

vuln: $(TOOLS)/govulncheck
	$(TOOLS)/govulncheck ./...

generate: $(TOOLS)/buf
	$(TOOLS)/buf generate
	go test ./plane -run TestReference -update

# The references in docs/ are checked by their test.
check-generated: $(TOOLS)/buf
	@out=$$(mktemp -d) && trap 'rm -rf "$$out"' EXIT && $(TOOLS)/buf generate -o "$$out" && \
		diff -r -x '*.proto' -x origin.go "$$out/proto/squad" proto/squad || { echo "Run make generate."; exit 1; }

$(TOOLS)/buf: .tools/proto/go.mod
	cd .tools/proto && $(QUICK_INSTALL) tool && touch ../bin/buf

$(TOOLS)/golangci-lint: .tools/lint/go.mod
	cd .tools/lint && $(QUICK_INSTALL) github.com/golangci/golangci-lint/v2/cmd/golangci-lint && touch ../bin/golangci-lint

$(TOOLS)/grpcurl: .tools/grpcurl/go.mod
	cd .tools/grpcurl && $(QUICK_INSTALL) tool && touch ../bin/grpcurl

$(TOOLS)/govulncheck: .tools/lint/go.mod
	cd .tools/lint && GOBIN=$(abspath $(TOOLS)) go install golang.org/x/vuln/cmd/govulncheck

clean:
	rm -rf bin dist $(TOOLS)
