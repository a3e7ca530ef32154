package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/squadplane/squad/proto/statedir"
)

// systemd runs the plane as a user unit.
type systemd struct{ *Service }

// Unit returns the text of a user unit that runs argv with env.
func Unit(argv, env []string) string {
	// systemd reads C's escapes within quotes, and expands %; in arguments, $ too.
	quote := func(word string) string { return strings.ReplaceAll(strconv.Quote(word), "%", "%%") }
	var service strings.Builder
	service.WriteString("ExecStart=" + quote(argv[0]))
	for _, arg := range argv[1:] {
		service.WriteString(" " + strings.ReplaceAll(quote(arg), "$", "$$"))
	}
	for _, pair := range env {
		service.WriteString("\nEnvironment=" + quote(pair))
	}
	return `[Unit]
Description=squad's plane
Documentation=man:squadd(1)
StartLimitIntervalSec=0

[Service]
` + service.String() + `
Restart=on-failure
RestartSec=3

[Install]
WantedBy=default.target
`
}

func systemctl(ctx context.Context, args ...string) (string, error) {
	return run(ctx, append([]string{"systemctl", "--user"}, args...)...)
}

func (s systemd) unit() string { return s.name() + ".service" }

func (s systemd) path() (string, error) {
	config, err := os.UserConfigDir()
	return filepath.Join(config, "systemd", "user", s.unit()), err
}

func (s systemd) install(ctx context.Context) (string, error) {
	path, err := s.path()
	if err == nil {
		err = define(path, Unit(s.argv(), s.Env))
	}
	if err == nil {
		_, err = systemctl(ctx, "daemon-reload")
	}
	if err == nil {
		_, err = systemctl(ctx, "enable", s.unit())
	}
	if err != nil {
		return "", err
	}
	note := fmt.Sprintf("Installed the systemd user unit %s; its log is journalctl --user -u %[1]s.", s.unit())
	uid := strconv.Itoa(os.Getuid())
	if lingers, _ := run(ctx, "loginctl", "show-user", uid, "--property=Linger", "--value"); lingers != "yes" {
		if _, err := run(ctx, "loginctl", "--no-ask-password", "enable-linger", uid); err != nil {
			note += " It will STOP AT LOGOUT until you run: sudo loginctl enable-linger " + uid
		}
	}
	return note, nil
}

func (s systemd) remove(ctx context.Context) error {
	path, err := s.path()
	if err != nil {
		return err
	}
	_, err = systemctl(ctx, "disable", s.unit())
	return errors.Join(err, statedir.Remove(path))
}

func (s systemd) start(ctx context.Context) error {
	_, err := systemctl(ctx, "start", s.unit())
	return err
}

func (s systemd) stop(ctx context.Context) error {
	_, err := systemctl(ctx, "stop", s.unit())
	return err
}

func (s systemd) pid(ctx context.Context) int {
	out, _ := systemctl(ctx, "show", "--property=MainPID", "--value", s.unit())
	pid, _ := strconv.Atoi(out)
	return pid
}

func (s systemd) log(ctx context.Context) string {
	out, _ := run(ctx, "journalctl", "--user", "--unit", s.unit(), "--lines", "5", "--output", "cat", "--no-pager")
	return out
}
