package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/install/service"
)

// file is one file of an archive. Those in a bin folder are executable.
type file struct {
	path    string
	content []byte
}

// Everything here is written to memory, so no write can fail.

func zipped(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content)
	_ = w.Close()
	return out.Bytes()
}

// tarball returns a .tar.gz of files under top, owned by root, with an entry for every folder.
func tarball(top string, files []file) []byte {
	var out bytes.Buffer
	w, made, now := tar.NewWriter(&out), map[string]bool{}, time.Now()
	add := func(h tar.Header, content []byte) {
		h.Size, h.ModTime, h.Uname, h.Gname, h.Format = int64(len(content)), now, "root", "root", tar.FormatGNU
		_ = w.WriteHeader(&h)
		_, _ = w.Write(content)
	}
	for _, f := range files {
		path := top + "/" + f.path
		for i, c := range path {
			if dir := path[:i+1]; c == '/' && !made[dir] {
				made[dir] = true
				add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}, nil)
			}
		}
		mode := int64(0o644)
		if strings.HasPrefix(f.path, "bin/") {
			mode = 0o755
		}
		add(tar.Header{Name: path, Mode: mode}, f.content)
	}
	_ = w.Close()
	return zipped(out.Bytes())
}

// deb returns a package as deb(5) describes it. Its unit is a user's, and is not enabled: a plane
// belongs to the person who runs `squad connect`.
func deb(version, arch string, files []file) []byte {
	data := []file{{"lib/systemd/user/squad.service", []byte(service.Unit([]string{"/usr/bin/squadd"}, nil))}}
	size := 0
	for _, f := range files {
		f.path = strings.Replace(f.path, "zsh/site-functions", "zsh/vendor-completions", 1)
		if strings.HasPrefix(f.path, "share/man/") {
			f = file{f.path + ".gz", zipped(f.content)}
		}
		data, size = append(data, f), size+len(f.content)
	}
	control := fmt.Sprintf(`Package: squad
Version: %s
Architecture: %s
Maintainer: The squad maintainers
Installed-Size: %d
Depends: ca-certificates
Recommends: docker.io | docker-ce, openssh-client
Section: utils
Priority: optional
Description: always-on AI agents on a machine you own
 Each agent works in its own Docker container, with no network and no secrets.
 Run "squad connect" as a user in the docker group to start.
`, debVersion(version), arch, size>>10)

	out := bytes.NewBufferString("!<arch>\n")
	for _, member := range []file{
		{"debian-binary", []byte("2.0\n")},
		{"control.tar.gz", tarball(".", []file{{"control", []byte(control)}})},
		{"data.tar.gz", tarball("./usr", data)},
	} {
		fmt.Fprintf(out, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s", member.path, time.Now().Unix(), 0, 0, 0o100644, len(member.content), member.content)
		if out.Len()%2 == 1 {
			out.WriteByte('\n')
		}
	}
	return out.Bytes()
}

// debVersion spells a version so that dpkg orders it as squad does: v1.2.0-rc1 before v1.2.0, and
// v1.2.0-3-gabc1234 after it.
func debVersion(version string) string {
	if !strings.Contains(version, ".") || !strings.ContainsAny(strings.TrimPrefix(version, "v")[:1], "0123456789") {
		return "0~" + strings.ReplaceAll(version, "-", ".")
	}
	parts := strings.Split(strings.TrimPrefix(version, "v"), "-")
	spelled := parts[0]
	for i, part := range parts[1:] {
		if i == 0 && part != "dirty" && strings.Trim(part, "0123456789") != "" {
			spelled += "~" + part
		} else {
			spelled += "+" + part
		}
	}
	return spelled
}
