// Command dist writes a release folder: an archive for each platform, a .deb for each Linux one, and
// their checksums. `make dist` runs it at the top of the source tree.
package main

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/squadplane/squad/console/internal/cli"
	"github.com/squadplane/squad/console/internal/install/release"
)

//go:embed squadd.1
var daemonManual []byte

func main() {
	out, version, tags := flag.String("out", "dist", "the folder"), flag.String("version", "", "the version"), flag.String("tags", "", "build tags")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*out, *version, *tags); err != nil {
		log.Fatal(err)
	}
}

func run(out, version, tags string) error {
	if !regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]*$`).MatchString(version) {
		return fmt.Errorf("%q cannot be part of a file's name; give one like VERSION=v1.2.0", version)
	}
	shared, err := sharedFiles(version)
	if err != nil {
		return err
	}
	arches := []string{"amd64", "arm64"}
	// The engine's architecture need not be the plane's, so every archive has both guests.
	for _, arch := range arches {
		guest, err := build(release.Platform{OS: "linux", Arch: arch}, "./sandbox/guest/squad-guest", "", "")
		if err != nil {
			return err
		}
		shared = append(shared, file{"bin/squad-guest-linux-" + arch, guest})
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	publish := func(name string, content []byte) error {
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), name)
		fmt.Println(filepath.Join(out, name))
		return os.WriteFile(filepath.Join(out, name), content, 0o644)
	}
	for _, system := range []string{"linux", "darwin"} {
		for _, arch := range arches {
			platform := release.Platform{OS: system, Arch: arch}
			var files []file
			for _, name := range []string{release.Client, release.Daemon} {
				program, err := build(platform, "./cmd/"+name, tags, "-X github.com/squadplane/squad/proto/show.version="+version)
				if err != nil {
					return err
				}
				files = append(files, file{"bin/" + name, program})
			}
			files = append(files, shared...)
			name := release.ArchiveName(version, platform)
			err := publish(name, tarball(strings.TrimSuffix(name, ".tar.gz"), files))
			if system == "linux" {
				err = errors.Join(err, publish("squad_"+version+"_"+arch+".deb", deb(version, arch, files)))
			}
			if err != nil {
				return err
			}
		}
	}
	// Last, so that it never names a file that is not there yet.
	return os.WriteFile(filepath.Join(out, release.SumsName), []byte(sums.String()), 0o644)
}

// sharedFiles returns what is the same on every platform, laid out as under a prefix.
func sharedFiles(version string) ([]file, error) {
	files := []file{
		{"share/man/man1/squad.1", []byte(cli.Manual(version))},
		{"share/man/man1/squadd.1", daemonManual},
		{"share/bash-completion/completions/squad", []byte(cli.CompletionScript("bash"))},
		{"share/zsh/site-functions/_squad", []byte(cli.CompletionScript("zsh"))},
		{"share/fish/vendor_completions.d/squad.fish", []byte(cli.CompletionScript("fish"))},
	}
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "LICENSE*", "docs/*.md"} {
		paths, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			files = append(files, file{"share/doc/squad/" + path, content})
		}
	}
	return files, nil
}

// build returns a static program.
func build(p release.Platform, pkg, tags, ldflags string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "squad-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "program")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags="+tags, "-ldflags=-s -w "+ldflags, "-o", program, pkg)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.OS, "GOARCH="+p.Arch), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("building %s for %s: %w", pkg, p, err)
	}
	return os.ReadFile(program)
}
