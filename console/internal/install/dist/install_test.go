//go:build install

package main_test

import (
	"debug/elf"
	"debug/macho"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/install/service"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/sshd"
)

const version = "v1.0.0"

// sh runs a script, to which args are $1 and on, and returns what it printed.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", script, args, err, out)
	}
	return string(out)
}

// takeTurn connects as a newcomer would, and has an agent run a command in its sandbox.
func takeTurn(t *testing.T, p *planetest.Plane, where ...string) {
	t.Helper()
	p.Squad(append([]string{"connect", "--service", "process"}, where...)...)
	p.Adopt()
	p.Squad("new", "scout")
	planetest.Contains(t, p.Squad("wake", "$ echo $((6 * 7)) $USER"), "result: 42 agent")
}

func unpack(t *testing.T, dist string, platform release.Platform) (prefix string) {
	prefix = t.TempDir()
	sh(t, `tar -xzf "$1" -C "$2" --strip-components 1`, filepath.Join(dist, release.ArchiveName(version, platform)), prefix)
	return prefix
}

func TestRoutes(t *testing.T) {
	dist := t.TempDir()
	sh(t, `make -C "$1" dist DIST="$2" VERSION="$3"; cd "$2"; sha256sum -c SHA256SUMS`, planetest.Root(), dist, version)
	for name, route := range map[string]func(*testing.T, string){
		"platforms": platforms, "archive": archive, "deb": deb, "clone": clone, "go install": goInstall, "server": server,
	} {
		t.Run(name, func(t *testing.T) { route(t, dist) })
	}
}

func platforms(t *testing.T, dist string) {
	static := func(path string, machine elf.Machine) {
		program, err := elf.Open(path)
		planetest.Must(t, err)
		defer program.Close()
		if program.Machine != machine || program.Section(".interp") != nil {
			t.Errorf("%s is for %s, or is not static", path, program.Machine)
		}
	}
	machines, cpus := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}, map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64}
	for arch, machine := range machines {
		linux, mac := unpack(t, dist, release.Platform{OS: "linux", Arch: arch}), unpack(t, dist, release.Platform{OS: "darwin", Arch: arch})
		for guest, machine := range machines {
			static(linux+"/bin/squad-guest-linux-"+guest, machine)
			static(mac+"/bin/squad-guest-linux-"+guest, machine)
		}
		for _, name := range []string{"/bin/squad", "/bin/squadd"} {
			static(linux+name, machine)
			program, err := macho.Open(mac + name)
			planetest.Must(t, err)
			if program.Close(); program.Cpu != cpus[arch] {
				t.Errorf("%s for darwin/%s is for %s", name, arch, program.Cpu)
			}
		}
		planetest.Contains(t, sh(t, `dpkg-deb --field "$1"`, dist+"/squad_"+version+"_"+arch+".deb"), "Architecture: "+arch, "Version: 1.0.0\n")
	}
}

func archive(t *testing.T, dist string) {
	prefix := unpack(t, dist, release.Here())
	if warnings := sh(t, `groff -man -ww -z "$1"/share/man/man1/*; bash -n "$1/share/bash-completion/completions/squad"`, prefix); warnings != "" {
		t.Error(warnings)
	}
	planetest.Contains(t, sh(t, `groff -man -Tascii -P-cbou "$1/share/man/man1/squad.1"`, prefix), "squad key set NAME", "--from URL|DIR")
	// People symlink the one program into their PATH.
	symlinks := t.TempDir()
	planetest.Must(t, os.Symlink(prefix+"/bin/squad", symlinks+"/squad"))
	p := planetest.Unstarted(t, symlinks, planetest.Obey)
	takeTurn(t, p, "--here")
	planetest.Contains(t, p.Try("update", "--from", dist).Stderr, "The plane is up to date", "This computer is up to date")
}

// deb installs into a root of its own, and runs as a user whose only privilege is Docker's group.
func deb(t *testing.T, dist string) {
	root, err := os.MkdirTemp("", "squad-root-")
	planetest.Must(t, err)
	t.Cleanup(func() { planetest.Must(t, os.RemoveAll(root)) })
	sh(t, `chmod 755 "$1"; mkdir -p "$1/var/lib/dpkg"; PATH=$PATH:/usr/sbin:/sbin dpkg --root "$1" --log /dev/null --force-not-root,depends --install "$2"`,
		root, dist+"/squad_"+version+"_"+runtime.GOARCH+".deb")
	planetest.Contains(t, sh(t, `dpkg --root "$1" --listfiles squad`, root), "/usr/share/man/man1/squad.1.gz", "/usr/share/zsh/vendor-completions/_squad")

	// The package's unit, and one as connect writes it for awkward names.
	units, daemon := t.TempDir(), root+"/usr/bin/squadd"
	planetest.Must(t, os.WriteFile(units+"/odd.service", []byte(service.Unit([]string{daemon, "--state", `/a "b" 100%z $c\`}, []string{`A=b "c" %z`})), 0o644))
	if said := sh(t, `sed "s|/usr/bin|$1&|" "$1/usr/lib/systemd/user/squad.service" >"$2/squad.service"
		XDG_RUNTIME_DIR=$2 HOME=$2 systemd-analyze --user --man=no verify "$2"/*.service`, root, units); strings.Contains(said, ".service") {
		t.Error(said)
	}

	p := planetest.Unstarted(t, root+"/usr/bin", planetest.Obey)
	if os.Getuid() == 0 {
		const nobody = "65534"
		group := strings.TrimSpace(sh(t, `host=${DOCKER_HOST:-unix:///var/run/docker.sock}; stat -Lc %g "${host#unix://}"`))
		sh(t, `chown "$2" "$1"`, p.Home(), nobody)
		p.Bin = t.TempDir()
		planetest.Must(t, os.WriteFile(p.Bin+"/squad", fmt.Appendf(nil, "#!/bin/sh\ncd\nexec setpriv --reuid %s --regid %[1]s --groups %s %s/usr/bin/squad \"$@\"\n", nobody, group, root), 0o755))
	}
	takeTurn(t, p, "--here")
	info, err := os.Stat(fmt.Sprint("/proc/", p.Status().GetPid()))
	planetest.Must(t, err)
	if info.Sys().(*syscall.Stat_t).Uid == 0 {
		t.Error("the plane runs as root")
	}
}

// clone installs the last commit as an older version, which then works with a newer plane and updates.
func clone(t *testing.T, dist string) {
	prefix := t.TempDir()
	sh(t, `git clone --quiet "file://$1" "$2/source"; make -C "$2/source" install PREFIX="$2" VERSION=v0.9.0; rm -rf "$2/source"; cp -R "$2/bin" "$2/old"`, planetest.Root(), prefix)
	p := planetest.Unstarted(t, prefix+"/bin", planetest.Obey)
	takeTurn(t, p, "--here")
	planetest.Contains(t, p.Try("update", "--from", dist).Stderr, "The plane is now "+version)
	planetest.Contains(t, p.Squad("--version"), version)

	p.Bin = prefix + "/old"
	planetest.Contains(t, p.Squad(), "this squad (v0.9.0) is older than the plane")
	planetest.Contains(t, p.Squad("wake", "$ echo still"), "result: still")
	p.Squad("update")
	planetest.Contains(t, p.Squad("--version"), version)
}

func goInstall(t *testing.T, _ string) {
	bin := t.TempDir()
	if got := sh(t, `cd "$1"; GOBIN=$2 go install ./cmd/... >/dev/null 2>&1; ls "$2"`, planetest.Root(), bin); got != "squad\nsquadd\n" {
		t.Fatalf("go install made:\n%s", got)
	}
	takeTurn(t, planetest.Unstarted(t, bin, planetest.Obey), "--here")
}

// server installs from a release folder, which a server of another platform needs.
func server(t *testing.T, dist string) {
	p, me := planetest.Unstarted(t, unpack(t, dist, release.Here())+"/bin", planetest.Obey), sshd.Home(t)
	far := sshd.Start(t, me, "SetEnv HOME="+p.Home()+" DOCKER_HOST="+os.Getenv("DOCKER_HOST")+" PATH="+me.Home+":"+os.Getenv("PATH"))
	config := me.Home + "/config"
	planetest.Must(t, os.WriteFile(config, fmt.Appendf(nil, "IdentityFile %s\nIdentitiesOnly yes\nUserKnownHostsFile %s\n", me.KeyFile, me.KnownHosts), 0o600))

	planetest.Must(t, os.WriteFile(me.Home+"/uname", []byte("#!/bin/sh\ncase $1 in -s) echo Darwin ;; *) echo arm64 ;; esac\n"), 0o755))
	planetest.Contains(t, p.Refused("connect", far.Target, "--ssh-config", config), "darwin/arm64", "--from")
	// Programs for a Mac arrive, do not run here, and are not kept.
	planetest.Contains(t, p.Refused("connect", far.Target, "--ssh-config", config, "--from", dist), "for darwin/arm64", "copying squad to")
	planetest.Must(t, os.Remove(me.Home+"/uname"))
	takeTurn(t, p, far.Target, "--ssh-config", config, "--from", dist)
}
